// The OpenCL driver. It needs version 1.2.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <algorithm>

#include "backends/gpu/device.h"
#include "backends/gpu/dialect.h"
#include "base/check.h"
#include "base/shared_library.h"

namespace catamount::gpu {
namespace {

const SharedLibrary& LoadOpenClLibrary() {
  static const SharedLibrary kLibrary({"libOpenCL.so.1"}, "there is no OpenCL driver");
  return kLibrary;
}

/// Resolves the OpenCL function `name` at its first use.
#define CATAMOUNT_CL(name)                                                                 \
  ([] {                                                                                    \
    static auto* const kFunction = LoadOpenClLibrary().GetFunction<decltype(name)>(#name); \
    return kFunction;                                                                      \
  }())

void CheckStatus(cl_int status, std::string_view action) {
  const bool is_out_of_memory =
      status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
  Check<Error>(status == CL_SUCCESS, "OpenCL could not {}: {}error {}", action,
               is_out_of_memory ? "too little device memory, " : "", status);
}

/// Calls a function that reports its status in its last argument, and takes ownership of the
/// result.
template <class Create, class Release, class... Args>
auto CreateHandle(std::string_view action, Create* create, Release* release, Args... args) {
  cl_int status = CL_SUCCESS;
  auto* handle = create(args..., &status);
  CheckStatus(status, action);
  return std::shared_ptr<std::remove_pointer_t<decltype(handle)>>(handle, release);
}

/// Calls `list` twice: for the element count, and then for the elements.
template <class T, class Count, class List, class... Args>
std::vector<T> QueryList(List* list, Args... args) {
  Count count = 0;
  if (list(args..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<T> items(count);
  CheckStatus(list(args..., count, items.data(), nullptr), "list a property");
  return items;
}

template <class T>
T QueryDeviceInfo(cl_device_id device, cl_device_info name) {
  T value{};
  CheckStatus(CATAMOUNT_CL(clGetDeviceInfo)(device, name, sizeof(value), &value, nullptr),
              "query a device property");
  return value;
}

cl_mem GetMemObject(const Address& address) {
  return static_cast<cl_mem>(address.allocation.get());
}

class OpenClStream final : public Stream {
 public:
  OpenClStream(cl_context context, cl_device_id device, const DeviceProperties& properties)
      : context_(context),
        device_(device),
        properties_(properties),
        queue_(CreateHandle("create a command queue", CATAMOUNT_CL(clCreateCommandQueue),
                            CATAMOUNT_CL(clReleaseCommandQueue), context, device,
                            cl_command_queue_properties{0})) {}

  // Transfers block, so that none can outlive its host memory if a later call fails.
  void CopyToDevice(std::span<const std::byte> from, const Address& to,
                    ThreadPool& /*pool*/) override {
    if (from.empty()) return;
    CheckStatus(
        CATAMOUNT_CL(clEnqueueWriteBuffer)(queue_.get(), GetMemObject(to), CL_TRUE, to.offset,
                                           from.size(), from.data(), 0, nullptr, nullptr),
        "write to the device");
  }

  void CopyToHost(const Address& from, std::span<std::byte> to, ThreadPool& /*pool*/) override {
    if (to.empty()) return;
    CheckStatus(
        CATAMOUNT_CL(clEnqueueReadBuffer)(queue_.get(), GetMemObject(from), CL_TRUE, from.offset,
                                          to.size(), to.data(), 0, nullptr, nullptr),
        "read from the device");
  }

  void CopyOnDevice(const Address& from, const Address& to, size_t bytes) override {
    if (bytes == 0) return;
    CheckStatus(
        CATAMOUNT_CL(clEnqueueCopyBuffer)(queue_.get(), GetMemObject(from), GetMemObject(to),
                                          from.offset, to.offset, bytes, 0, nullptr, nullptr),
        "copy on the device");
  }

  void Synchronize(ThreadPool& /*pool*/) override {
    CheckStatus(CATAMOUNT_CL(clFinish)(queue_.get()), "finish a run");
  }

  std::vector<Launcher> Compile(std::span<const Kernel* const> kernels,
                                ThreadPool& /*pool*/) override {
    const Program program = Build(GenerateProgramSource(kernels, properties_));
    std::vector<Launcher> launchers;
    for (const Kernel* kernel : kernels) {
      launchers.push_back(
          {kernel->label, [this, program, kernel = *kernel](std::span<const Address> arguments) {
             return Bind(program, kernel, arguments);
           }});
    }
    return launchers;
  }

 private:
  using Program = std::shared_ptr<std::remove_pointer_t<cl_program>>;

  Program Build(const std::string& source) const {
    const char* characters = source.c_str();
    Program program =
        CreateHandle("create a program", CATAMOUNT_CL(clCreateProgramWithSource),
                     CATAMOUNT_CL(clReleaseProgram), context_, 1U, &characters, nullptr);
    const bool has_exact_division =
        (QueryDeviceInfo<cl_device_fp_config>(device_, CL_DEVICE_SINGLE_FP_CONFIG) &
         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    const char* options = has_exact_division ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    if (CATAMOUNT_CL(clBuildProgram)(program.get(), 1, &device_, options, nullptr, nullptr) !=
        CL_SUCCESS) {
      const auto log = QueryList<char, size_t>(CATAMOUNT_CL(clGetProgramBuildInfo), program.get(),
                                               device_, CL_PROGRAM_BUILD_LOG);
      Fail<Error>("OpenCL could not compile a kernel: {:.1000}",
                  std::string_view(log.data(), log.size()));
    }
    return program;
  }

  Command Bind(const Program& program, const Kernel& kernel,
               std::span<const Address> arguments) const {
    const auto handle =
        CreateHandle("create a kernel", CATAMOUNT_CL(clCreateKernel), CATAMOUNT_CL(clReleaseKernel),
                     program.get(), kernel.name.c_str());
    cl_uint index = 0;
    const auto add_argument = [&](size_t size, const void* value) {
      CheckStatus(CATAMOUNT_CL(clSetKernelArg)(handle.get(), index++, size, value),
                  "set a kernel argument");
    };
    for (const Address& argument : arguments) {
      cl_mem buffer = GetMemObject(argument);
      add_argument(sizeof(cl_mem), static_cast<const void*>(&buffer));
      add_argument(sizeof(cl_ulong), &argument.offset);
    }
    const size_t local_size = kernel.thread_count;
    const size_t global_size = kernel.block_count * local_size;
    return [this, handle, global_size, local_size,
            owned = std::vector(arguments.begin(), arguments.end())] {
      CheckStatus(
          CATAMOUNT_CL(clEnqueueNDRangeKernel)(queue_.get(), handle.get(), 1, nullptr, &global_size,
                                               &local_size, 0, nullptr, nullptr),
          "launch a kernel");
    };
  }

  cl_context context_;
  cl_device_id device_;
  DeviceProperties properties_;
  std::shared_ptr<std::remove_pointer_t<cl_command_queue>> queue_;
};

class OpenClDevice final : public Device {
 public:
  OpenClDevice(int index, cl_device_id device)
      : Device({DeviceId::Type::kOpenCl, index}),
        device_(device),
        context_(CreateHandle("create a context", CATAMOUNT_CL(clCreateContext),
                              CATAMOUNT_CL(clReleaseContext), nullptr, 1U, &device_, nullptr,
                              nullptr)) {}

  std::string name() const override {
    return QueryList<char, size_t>(CATAMOUNT_CL(clGetDeviceInfo), device_, CL_DEVICE_NAME).data();
  }
  DeviceProperties properties() const override {
    return {.processor_count = QueryDeviceInfo<cl_uint>(device_, CL_DEVICE_MAX_COMPUTE_UNITS)};
  }

  Address Allocate(int64_t bytes, bool /*is_output*/) override {
    const auto max_bytes =
        static_cast<int64_t>(QueryDeviceInfo<cl_ulong>(device_, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
    Check<Error>(bytes <= max_bytes,
                 "too little device memory: a buffer needs {} MiB, but {} allows at most {} MiB",
                 bytes >> 20, name(), max_bytes >> 20);
    return {CreateHandle("allocate a buffer", CATAMOUNT_CL(clCreateBuffer),
                         CATAMOUNT_CL(clReleaseMemObject), context_.get(),
                         cl_mem_flags{CL_MEM_READ_WRITE}, std::max<size_t>(bytes, 1), nullptr)};
  }

  std::unique_ptr<Stream> CreateStream() override {
    return std::make_unique<OpenClStream>(context_.get(), device_, properties());
  }

 private:
  cl_device_id device_;
  std::shared_ptr<std::remove_pointer_t<cl_context>> context_;
};

}  // namespace

Device& OpenOpenClDevice(int index, bool gpu_only) {
  static std::mutex mutex;
  static auto& opened = *new std::map<cl_device_id, OpenClDevice>();
  const std::scoped_lock lock(mutex);
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform :
       QueryList<cl_platform_id, cl_uint>(CATAMOUNT_CL(clGetPlatformIDs))) {
    const auto platform_devices = QueryList<cl_device_id, cl_uint>(CATAMOUNT_CL(clGetDeviceIDs),
                                                                   platform, CL_DEVICE_TYPE_ALL);
    devices.insert(devices.end(), platform_devices.begin(), platform_devices.end());
  }
  const auto non_gpus = std::ranges::stable_partition(devices, [](cl_device_id device) {
    return (QueryDeviceInfo<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  });
  if (gpu_only) devices.erase(non_gpus.begin(), non_gpus.end());
  const char* device_kind = gpu_only ? "GPU" : "device";
  Check<Error>(!devices.empty(), "there is no OpenCL {}", device_kind);
  Check<Error>(index >= 0 && index < std::ssize(devices),
               "there is no OpenCL {} {}; the last is {}", device_kind, index, devices.size() - 1);
  return opened.try_emplace(devices[index], index, devices[index]).first->second;
}

}  // namespace catamount::gpu
