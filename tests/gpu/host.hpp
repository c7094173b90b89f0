// Lets the kernels compile for the host, and runs their threads one after another.
#include <cmath>
#include <cstring>
#include <utility>

#define __global__
#define __device__
#define __noinline__

static thread_local struct {
    unsigned x;
} blockIdx, blockDim, threadIdx;

static unsigned __float_as_uint(float value) {
    unsigned bits;
    std::memcpy(&bits, &value, 4);
    return bits;
}

template <class T>
static void atomicAdd(T* target, T value) { *target += value; }

template <class T>
static void atomicMax(T* target, T value) { *target = *target < value ? value : *target; }

template <class T>
static T parameter(const char* packed, std::size_t index) {
    static_assert(sizeof(T) == 8, "kernels take only pointers, Sizes and doubles");
    T value;
    std::memcpy(&value, packed + 8 * index, 8);
    return value;
}

// Last thread first, so that a kernel which relies on their order fails.
template <class... T, std::size_t... I>
static void run(void (*kernel)(T...), unsigned blocks, unsigned threads, const char* packed, std::index_sequence<I...>) {
    blockDim.x = threads;
    for (blockIdx.x = blocks; blockIdx.x--;)
        for (threadIdx.x = threads; threadIdx.x--;) kernel(parameter<T>(packed, I)...);
}

template <class... T>
static bool launch(void (*kernel)(T...), unsigned blocks, unsigned threads, const char* packed, unsigned size) {
    if (size != 8 * sizeof...(T)) return false;
    run(kernel, blocks, threads, packed, std::index_sequence_for<T...>());
    return true;
}

#define LAUNCHER(name)                                                                               \
    extern "C" bool launch_##name(unsigned blocks, unsigned threads, const char* packed, unsigned size) { \
        return launch(name, blocks, threads, packed, size);                                          \
    }
