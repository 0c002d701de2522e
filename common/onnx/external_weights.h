// The files in which an ONNX model keeps weights, beside its own. Damage is thrown as kBadModule.
#ifndef FARCALL_COMMON_ONNX_EXTERNAL_WEIGHTS_H_
#define FARCALL_COMMON_ONNX_EXTERNAL_WEIGHTS_H_

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace farcall::onnx {

// Each is a path from the model's folder. One that leads out of that folder is refused.
std::set<std::string> WeightFiles(std::string_view model);

// The same model, with each of those paths replaced by its entry in `names`.
std::string RenameWeightFiles(std::string_view model,
                              const std::map<std::string, std::string>& names);

}  // namespace farcall::onnx

#endif  // FARCALL_COMMON_ONNX_EXTERNAL_WEIGHTS_H_
