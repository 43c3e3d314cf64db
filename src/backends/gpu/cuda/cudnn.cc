// Convolution with fused bias, residual and ReLU, through cuDNN's graph API.

#include <algorithm>
#include <utility>

#include "backends/gpu/cuda/context.h"

namespace catamount::gpu::cuda {
namespace {

/// A cuDNN backend descriptor. It keeps the descriptors that it refers to alive.
class Descriptor {
 public:
  explicit Descriptor(int kind) {
    Handle handle = nullptr;
    LoadApi<Cudnn>().cudnnBackendCreateDescriptor(kind, &handle);
    handle_ = SharedHandle(handle, [](Handle owned) {
      LoadApi<Cudnn>().cudnnBackendDestroyDescriptor.TryCall(owned);
    });
  }

  Handle get() const { return handle_.get(); }

  template <class T>
  Descriptor& SetAll(int name, int type, const std::vector<T>& values) {
    LoadApi<Cudnn>().cudnnBackendSetAttribute(get(), name, type, std::ssize(values),
                                              static_cast<const void*>(values.data()));
    return *this;
  }
  template <class T>
  Descriptor& Set(int name, int type, T value) {
    return SetAll(name, type, std::vector<T>{value});
  }
  Descriptor& Set(int name, const Shape& values) { return SetAll(name, CUDNN_TYPE_INT64, values); }
  Descriptor& Link(int name, const std::vector<Descriptor>& others) {
    dependencies_.insert(dependencies_.end(), others.begin(), others.end());
    return SetAll(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, GetHandles(others));
  }

  /// Whether cuDNN supports what was set.
  bool TryFinalize() const { return LoadApi<Cudnn>().cudnnBackendFinalize.TryCall(get()) == 0; }
  Descriptor Finalize() const {
    LoadApi<Cudnn>().cudnnBackendFinalize(get());
    return *this;
  }

  /// Reads the attribute into `values`, whose size is the capacity, and returns the elements read.
  template <class T>
  std::vector<T> Get(int name, int type, std::vector<T> values) const {
    int64_t count = 0;
    LoadApi<Cudnn>().cudnnBackendGetAttribute(get(), name, type, std::ssize(values), &count,
                                              static_cast<void*>(values.data()));
    values.resize(std::min(count, std::ssize(values)));
    return values;
  }
  /// Reads up to `max_count` descriptors of `kind` from the attribute.
  std::vector<Descriptor> GetLinked(int name, int kind, int max_count) const {
    std::vector<Descriptor> linked;
    linked.reserve(max_count);
    for (int i = 0; i < max_count; ++i) linked.emplace_back(kind).dependencies_ = {*this};
    const auto count = std::ssize(Get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, GetHandles(linked)));
    return {linked.begin(), linked.begin() + count};
  }

 private:
  static std::vector<Handle> GetHandles(const std::vector<Descriptor>& descriptors) {
    std::vector<Handle> handles(descriptors.size());
    std::ranges::transform(descriptors, handles.begin(), &Descriptor::get);
    return handles;
  }

  std::vector<Descriptor> dependencies_;
  SharedHandle handle_;
};

/// `shape` is NHWC. `id` is a LibraryGemm::Operand, or a larger number for a virtual tensor.
Descriptor DescribeTensor(int64_t id, const Shape& shape, StorageType storage) {
  const bool is_virtual = id > LibraryGemm::kResidual;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           storage == StorageType::kFloat16 && !is_virtual ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT)
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, {shape[0], shape[3], shape[1], shape[2]})
      .Set(CUDNN_ATTR_TENSOR_STRIDES,
           {shape[1] * shape[2] * shape[3], 1, shape[2] * shape[3], shape[3]})
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, static_cast<uint8_t>(is_virtual))
      .Finalize();
}

Descriptor DescribeConvolution(const LibraryGemm& gemm, const Descriptor& result) {
  const op::WindowAxis& y = gemm.window[0];
  const op::WindowAxis& x = gemm.window[1];
  const Descriptor window =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
          .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {y.before.number(), x.before.number()})
          .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {y.after.number(), x.after.number()})
          .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {y.dilation, x.dilation})
          .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {y.stride, x.stride})
          .Finalize();
  const Shape filters = {gemm.result[3], y.size, x.size, gemm.input[3] / gemm.groups};
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            {DescribeTensor(LibraryGemm::kInput, gemm.input, gemm.storage)})
      .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            {DescribeTensor(LibraryGemm::kWeights, filters, gemm.storage)})
      .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {result})
      .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {window})
      .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
      .Finalize();
}

/// Returns the operands added to the convolution, in the order that the precompiled engines expect.
Shape GetAddendIds(const LibraryGemm& gemm) {
  Shape ids;
  if (gemm.adds_residual) ids.push_back(LibraryGemm::kResidual);
  if (gemm.adds_bias) ids.push_back(LibraryGemm::kBias);
  return ids;
}

std::vector<Descriptor> DescribeOperations(const LibraryGemm& gemm) {
  const Shape addends = GetAddendIds(gemm);
  const int64_t pointwise_count = std::ssize(addends) + (gemm.applies_relu ? 1 : 0);
  const auto describe_result = [&](int64_t operation) {
    const int64_t id = operation == pointwise_count ? int64_t{LibraryGemm::kResult}
                                                    : LibraryGemm::kResidual + 1 + operation;
    return DescribeTensor(id, gemm.result, gemm.storage);
  };
  Descriptor last = describe_result(0);
  std::vector operations = {DescribeConvolution(gemm, last)};
  for (int64_t i = 0; i < pointwise_count; ++i) {
    const bool adds = i < std::ssize(addends);
    const Descriptor function =
        Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
            .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
                 adds ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
            .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .Finalize();
    Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
        .Link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {last});
    if (adds) {
      const Shape shape =
          addends[i] == LibraryGemm::kBias ? Shape{1, 1, 1, gemm.result[3]} : gemm.result;
      operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                     {DescribeTensor(addends[i], shape, gemm.storage)});
    }
    last = describe_result(i + 1);
    operations.push_back(operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {last}).Finalize());
  }
  return operations;
}

bool IsAccurateAndDeterministic(const Descriptor& configuration, StorageType storage) {
  const auto engine =
      configuration.GetLinked(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  const auto notes = engine.at(0).Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                      std::vector<int>(32));
  return std::ranges::none_of(notes, [&](int note) {
    // For f32 operands, tensor cores imply TF32.
    return (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && storage == StorageType::kFloat32) ||
           note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           note == CUDNN_NUMERICAL_NOTE_FFT || note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  });
}

std::vector<Descriptor> FindExecutionPlans(const LibraryGemm& gemm, Handle cudnn) {
  constexpr int kMaxConfigurations = 64;
  constexpr size_t kMaxPlans = 3;
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.Link(CUDNN_ATTR_OPERATIONGRAPH_OPS, DescribeOperations(gemm))
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn);
  if (!graph.TryFinalize()) return {};
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A);
  if (!heuristics.TryFinalize()) return {};

  std::vector<Descriptor> plans;
  for (const Descriptor& configuration : heuristics.GetLinked(
           CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMaxConfigurations)) {
    if (!IsAccurateAndDeterministic(configuration, gemm.storage)) continue;
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn)
        .Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
    if (!plan.TryFinalize()) continue;
    const Shape workspace_bytes =
        plan.Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Shape(1));
    if (std::cmp_less_equal(workspace_bytes.at(0), StreamResources::kWorkspaceBytes))
      plans.push_back(plan);
    if (plans.size() == kMaxPlans) break;
  }
  return plans;
}

}  // namespace

std::vector<Launcher> FindCudnnLaunchers(const LibraryGemm& gemm, StreamResources& stream) {
  const auto* cudnn = TryLoadApi<Cudnn>();
  if (cudnn == nullptr) return {};
  const ContextScope scope(stream.context);
  if (stream.cudnn == nullptr) {
    stream.cudnn = CreateHandle(stream.context, cudnn->cudnnCreate, cudnn->cudnnDestroy);
    cudnn->cudnnSetStream(stream.cudnn.get(), stream.stream.get());
  }
  Shape ids = GetAddendIds(gemm);
  ids.insert(ids.end(), {LibraryGemm::kInput, LibraryGemm::kWeights, LibraryGemm::kResult});

  std::vector<Launcher> launchers;
  for (const Descriptor& plan : FindExecutionPlans(gemm, stream.cudnn.get())) {
    const auto bind = [cudnn, stream, ids, plan](std::span<const Address> arguments) -> Command {
      std::vector<std::byte*> pointers;
      for (const int64_t id : ids) pointers.push_back(GetPointer(arguments[id]));
      const Descriptor pack =
          Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
              .SetAll(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
              .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
              .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                   GetPointer(stream.workspace))
              .Finalize();
      return [cudnn, stream, plan, pack, owned = std::vector(arguments.begin(), arguments.end())] {
        const ContextScope scope(stream.context);
        cudnn->cudnnBackendExecute(stream.cudnn.get(), plan.get(), pack.get());
      };
    };
    launchers.push_back({"cuDNN", bind});
  }
  return launchers;
}

}  // namespace catamount::gpu::cuda
