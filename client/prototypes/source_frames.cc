#include "client/prototypes/source_frames.h"

#include <dwarf.h>

#include <filesystem>

namespace farcall::prototypes {
namespace {

constexpr int kDeepestScope = 256;

const char* StringAt(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
}

std::optional<Dwarf_Word> NumberAt(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number) != 0) return std::nullopt;
  return number;
}

std::string WholePath(Dwarf_Die& unit, const char* file) {
  if (file == nullptr) return "";
  const char* folder = StringAt(unit, DW_AT_comp_dir);
  return (std::filesystem::path(folder == nullptr ? "" : folder) / file).lexically_normal();
}

// The function, and then each call that is inlined at `address`.
std::vector<Dwarf_Die> CallsAt(Dwarf_Die scope, uint64_t address) {
  std::vector<Dwarf_Die> calls = {scope};
  for (int depth = 0; depth < kDeepestScope; ++depth) {
    int status = dwarf_child(&scope, &scope);
    while (status == 0 && dwarf_haspc(&scope, address) <= 0) {
      status = dwarf_siblingof(&scope, &scope);
    }
    if (status != 0) break;
    if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) calls.push_back(scope);
  }
  return calls;
}

// GCC marks its intrinsics as artificial, but a lambda's call operator too.
bool IsIntrinsic(Dwarf_Die& call) {
  const char* name = StringAt(call, DW_AT_name);
  return dwarf_hasattr_integrate(&call, DW_AT_artificial) != 0 && name != nullptr &&
         !std::string_view(name).starts_with("operator");
}

std::optional<Dwarf_Die> EntryAt(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Die found;
  if (dwarf_formref_die(dwarf_attr_integrate(&entry, name, &attribute), &found) == nullptr) {
    return std::nullopt;
  }
  return found;
}

// The class is found through the type of `this`. A lambda's has no name, or one like "<lambda()>".
void ReadFunctor(Dwarf_Die& call, SourceFrame& frame) {
  std::optional<Dwarf_Die> entry = EntryAt(call, DW_AT_object_pointer);
  for (int depth = 0; entry && depth < kDeepestScope; ++depth) {
    const int tag = dwarf_tag(&*entry);
    if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type) {
      const char* name = StringAt(*entry, DW_AT_name);
      if (name != nullptr && name[0] != '<' && name[0] != '.') {
        frame.functor = name;
      } else {
        dwarf_decl_line(&*entry, &frame.lambda_line);
      }
      return;
    }
    entry = EntryAt(*entry, DW_AT_type);
  }
}

}  // namespace

std::vector<SourceFrame> ReadSourceFrames(Dwarf_Die unit, std::optional<Dwarf_Die> function,
                                          uint64_t address) {
  SourceFrame frame;
  if (Dwarf_Line* line = dwarf_getsrc_die(&unit, address)) {
    frame.file = WholePath(unit, dwarf_linesrc(line, nullptr, nullptr));
    dwarf_lineno(line, &frame.line);
  }
  if (!function) return {frame};
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&unit, &files, nullptr);
  std::vector<SourceFrame> frames;
  for (std::vector<Dwarf_Die> calls = CallsAt(*function, address); !calls.empty();
       calls.pop_back()) {
    Dwarf_Die& call = calls.back();
    for (const unsigned name : {DW_AT_name, DW_AT_MIPS_linkage_name, DW_AT_linkage_name}) {
      if (const char* symbol = StringAt(call, name)) frame.symbol = symbol;
    }
    if (const char* name = StringAt(call, DW_AT_name)) frame.name = name;
    if (frame.name.starts_with("operator()")) ReadFunctor(call, frame);
    if (calls.size() == 1 || !IsIntrinsic(call)) frames.push_back(frame);
    const std::optional<Dwarf_Word> file = NumberAt(call, DW_AT_call_file);
    frame = {
        .file = WholePath(unit, file ? dwarf_filesrc(files, *file, nullptr, nullptr) : nullptr),
        .line = static_cast<int>(NumberAt(call, DW_AT_call_line).value_or(0))};
  }
  return frames;
}

}  // namespace farcall::prototypes
