/* A stand-in for libcudart, beside that for the driver. It has what TVM's CUDA runtime links
 * against, but only choosing a device works. */
enum { kSuccess = 0, kNotSupported = 801 };

static _Thread_local int current;

int cudaSetDevice(int device) { return current = device, kSuccess; }
int cudaGetDevice(int* device) { return *device = current, kSuccess; }
int cudaGetLastError(void) { return kSuccess; }
int cudaPeekAtLastError(void) { return kSuccess; }
const char* cudaGetErrorName(void) { return "cudaErrorNotSupported"; }
const char* cudaGetErrorString(void) { return "the stand-in says no"; }

#define UNSUPPORTED(name) \
  int name(void) { return kNotSupported; }

UNSUPPORTED(cudaDeviceGetAttribute)
UNSUPPORTED(cudaEventCreate)
UNSUPPORTED(cudaEventDestroy)
UNSUPPORTED(cudaEventElapsedTime)
UNSUPPORTED(cudaEventRecord)
UNSUPPORTED(cudaEventSynchronize)
UNSUPPORTED(cudaFree)
UNSUPPORTED(cudaFreeHost)
UNSUPPORTED(cudaGetDeviceCount)
UNSUPPORTED(cudaGetDeviceProperties)
UNSUPPORTED(cudaGraphDestroy)
UNSUPPORTED(cudaGraphExecDestroy)
UNSUPPORTED(cudaGraphInstantiate)
UNSUPPORTED(cudaGraphLaunch)
UNSUPPORTED(cudaMalloc)
UNSUPPORTED(cudaMallocHost)
UNSUPPORTED(cudaMemGetInfo)
UNSUPPORTED(cudaMemcpyAsync)
UNSUPPORTED(cudaMemcpyPeerAsync)
UNSUPPORTED(cudaStreamBeginCapture)
UNSUPPORTED(cudaStreamCreate)
UNSUPPORTED(cudaStreamCreateWithFlags)
UNSUPPORTED(cudaStreamDestroy)
UNSUPPORTED(cudaStreamEndCapture)
UNSUPPORTED(cudaStreamSynchronize)
UNSUPPORTED(cudaStreamWaitEvent)
