// Exact nearest neighbours. Runs of consecutive points are the leaves of a complete binary tree of
// boxes, stored as a heap, so the tree follows the density however uneven it is.

// A coordinate as the sum of two floats. Most GPUs are 32 to 64 times slower in double.
struct Wide {
    float high, low;
};

struct Point {
    Wide at[3];
};

struct Box {
    Point from, to;
};

__device__ inline float minus(Wide a, Wide b) { return (a.high - b.high) + (a.low - b.low); }

__device__ inline void include(Box& box, const Point& from, const Point& to) {
    for (int axis = 0; axis < 3; axis++) {
        if (minus(from.at[axis], box.from.at[axis]) < 0) box.from.at[axis] = from.at[axis];
        if (minus(to.at[axis], box.to.at[axis]) > 0) box.to.at[axis] = to.at[axis];
    }
}

__device__ inline float squared_distance(const Point& query, const Point& point) {
    float sum = 0;
    for (int axis = 0; axis < 3; axis++) {
        const float gap = minus(point.at[axis], query.at[axis]);
        sum += gap * gap;
    }
    return sum;
}

__device__ inline float squared_distance(const Point& query, const Box& box) {
    float sum = 0;
    for (int axis = 0; axis < 3; axis++) {
        const Wide at = query.at[axis];
        const float gap = fmaxf(0, fmaxf(minus(box.from.at[axis], at), minus(at, box.to.at[axis])));
        sum += gap * gap;
    }
    return sum;
}

KERNEL split_points(Size count, const double* points, FRAME_PARAMETERS, Point* split) {
    THREAD(i, count);
    for (int axis = 0; axis < 3; axis++) {
        const double value = FRAME.place(points + 3 * i, axis, 1e18);
        split[i].at[axis] = Wide{(float)value, (float)(value - (float)value)};
    }
}

KERNEL box_leaves(Size leaves, const Point* points, Size count, Box* boxes) {
    THREAD(leaf, leaves);
    Box box;  // inside out, so that an empty one is infinitely far from everything
    for (int axis = 0; axis < 3; axis++) box.from.at[axis] = Wide{1e30f, 0}, box.to.at[axis] = Wide{-1e30f, 0};
    for (Size i = leaf * LEAF_POINTS; i < count && i < (leaf + 1) * LEAF_POINTS; i++) include(box, points[i], points[i]);
    boxes[leaves + leaf] = box;
}

KERNEL box_level(Size width, Box* boxes) {
    THREAD(i, width);
    const Size node = width + i;
    Box box = boxes[2 * node];
    include(box, boxes[2 * node + 1].from, boxes[2 * node + 1].to);
    boxes[node] = box;
}

// Offers every point that may be nearer than `found.bound()`. It starts in the leaf of point `own`,
// so that the bound is tight before the wider tree is met.
template <class Found>
__device__ inline void search(Found& found, const Point& query, int own, const Point* points, int count,
                              const Box* boxes, int leaves) {
    int node = leaves + own / LEAF_POINTS;
    unsigned sibling_done = 0;  // one bit for each level on the way to the root
    for (float reach = 0;;) {
        while (reach < found.bound() && node < leaves) {
            const float left = squared_distance(query, boxes[2 * node]);
            const float right = squared_distance(query, boxes[2 * node + 1]);
            node = 2 * node + (right < left);
            reach = fminf(left, right);
            sibling_done <<= 1;
        }
        if (reach < found.bound()) {
            const int first = (node - leaves) * LEAF_POINTS;
            for (int i = first; i < count && i < first + LEAF_POINTS; i++) found.offer(squared_distance(query, points[i]), i);
        }
        for (; sibling_done & 1; sibling_done >>= 1) node >>= 1;
        if (node == 1) return;
        node ^= 1;
        sibling_done |= 1;
        reach = squared_distance(query, boxes[node]);
    }
}

template <int Count>
struct Nearest {
    float squared[Count];
    int index[Count];

    __device__ explicit Nearest(int own) {
#pragma unroll
        for (int k = 0; k < Count; k++) squared[k] = 3e38f, index[k] = own;
    }

    __device__ float bound() const { return squared[Count - 1]; }

    // Every index is a constant once unrolled, which keeps the list in registers.
    __device__ void offer(float distance, int candidate) {
        if (!(distance < squared[Count - 1])) return;
#pragma unroll
        for (int k = Count - 1; k > 0; k--) {
            if (distance < squared[k - 1]) squared[k] = squared[k - 1], index[k] = index[k - 1];
            else if (distance < squared[k]) squared[k] = distance, index[k] = candidate;
        }
        if (distance < squared[0]) squared[0] = distance, index[0] = candidate;
    }
};

KERNEL find_nearest(Size count, const Point* points, const Box* boxes, Size leaves, Size nudged, double zoom,
                    int* table, float* distances) {
    THREAD(i, count);
    Point query = points[i];
    if (nudged) {
        const float nudge[3] = {NUDGE};
        Nearest<2> pair((int)i);
        search(pair, query, (int)i, points, (int)count, boxes, (int)leaves);
        for (int axis = 0; axis < 3; axis++) query.at[axis].low += sqrtf(pair.squared[1]) * nudge[axis];
    }
    Nearest<NEIGHBOURS + 1> found((int)i);
    search(found, query, (int)i, points, (int)count, boxes, (int)leaves);
    const float unzoom = (float)(1 / zoom);
#pragma unroll
    for (int k = 0; k < NEIGHBOURS; k++) {
        table[k * count + i] = found.index[k + 1];
        distances[k * count + i] = sqrtf(found.squared[k + 1]) * unzoom;
    }
}
