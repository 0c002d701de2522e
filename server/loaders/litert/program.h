// The steps from a graph to its results: written as a file, compiled for its inputs' shapes, and
// bound to their data. Failure is thrown as a farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_LITERT_PROGRAM_H_
#define FARCALL_SERVER_LOADERS_LITERT_PROGRAM_H_

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "common/value/strings.h"
#include "server/loaders/litert/engine.h"
#include "server/loaders/litert/graph.h"

namespace farcall::server::litert {

// How results leave LiteRT. The sink costs a copy, but takes strings and any shape.
enum class Delivery { kInPlace, kThroughSink };

// False if LiteRT surely knows every result's size before a run. Only LiteRT can tell for sure.
bool MayNeedSink(const Graph& graph);
// Whether a result is strings, or a variable tensor, which must stay in LiteRT's own memory.
bool AlwaysNeedsSink(const Graph& graph);

Buffer PackStrings(const Strings& strings);

// Its programs share it, and it never changes.
struct WrittenGraph {
  WrittenGraph(const Model& model, Graph given, Delivery how);

  const Graph graph;  // As it was given.
  const Delivery delivery;
  TfliteFile file;
};

// The engine's form of a graph, for inputs of one shape each. Its calls share it.
struct Program {
  Program(const Engine& engine, std::shared_ptr<const WrittenGraph> from,
          const CompileOptions& options, const std::vector<Buffer>& inputs);

  bool Takes(const std::vector<Buffer>& inputs) const;

  const std::shared_ptr<const WrittenGraph> written;
  const std::vector<Shape> input_shapes;
  const std::unique_ptr<CompiledModel> compiled;
  const std::vector<Shape> output_shapes;
  std::atomic<bool> has_run = false;
  std::atomic<bool> has_failed = false;  // The runtime may have stopped in the middle of planning.
};

// A program with its inputs, and room for its outputs. Only one thread may use it at a time.
class BoundProgram {
 public:
  BoundProgram(std::shared_ptr<Program> program, const std::vector<Buffer>& inputs);

  const Program& program() const { return *program_; }
  // Goes on with the same tensors, on another compilation of the same graph.
  void Replace(std::shared_ptr<Program> program);

  void Run(uint64_t times);

  // The tensor that runs write for each of Graph::Computed. There is none if the sink takes them.
  const std::map<NodeId, Tensor>& outputs() const { return outputs_; }
  // The value of each of Graph::Computed after the last run.
  std::map<NodeId, RetValue> Results() const;

 private:
  std::map<NodeId, RetValue> SunkResults() const;

  std::vector<Buffer> buffers_;  // The inputs, and then the outputs.
  std::map<NodeId, Tensor> outputs_;
  std::shared_ptr<Program> program_;
  CompiledModel::Runner run_;
};

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_PROGRAM_H_
