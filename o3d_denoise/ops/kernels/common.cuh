// Kernels use only their thread's number, so the same source also compiles for the host.
// Each takes the number of threads, then pointers, Sizes and doubles.

typedef long long Size;

#define KERNEL extern "C" __global__ void
#define THREAD(i, threads)                                    \
    const Size i = (Size)blockIdx.x * blockDim.x + threadIdx.x; \
    if (i >= threads) return

// Maps a coordinate to about -1 to 1 for most of the cloud.
#define FRAME_PARAMETERS double centre_x, double centre_y, double centre_z, double zoom
#define FRAME (Frame{{centre_x, centre_y, centre_z}, zoom})

struct Frame {
    double centre[3], zoom;

    __device__ double place(const double* point, int axis, double limit) const {
        return fmin(fmax((point[axis] - centre[axis]) * zoom, -limit), limit);
    }
};

// False for NaN too.
__device__ inline bool is_below(const double* v, double limit) {
    return fabs(v[0]) < limit && fabs(v[1]) < limit && fabs(v[2]) < limit;
}

// A positive score above an index, so that one atomic finds the best score and who has it.
typedef unsigned long long Key;

__device__ inline Key ranked(float score, Size index) { return (Key)__float_as_uint(score) << 32 | (unsigned)index; }
