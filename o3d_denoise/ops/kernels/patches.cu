// Seeds, patches and stitching. Follows neighbours.cu, whose tree it searches.

__device__ inline bool is_waiting(Key claim) { return claim < ranked(WELL_INSIDE, 0); }

KERNEL uncover(Size count, const double* points, const bool* strays, double* after, Key* claims) {
    THREAD(i, count);
    for (int axis = 0; axis < 3; axis++) after[3 * i + axis] = points[3 * i + axis];
    claims[i] = strays[i] ? ~0ULL : 0;
}

KERNEL count_waiting(Size count, const Key* claims, Key* total) {
    THREAD(i, count);
    if (is_waiting(claims[i])) atomicAdd(total, 1ULL);
}

KERNEL find_farthest(Size count, const double* points, const float* unit, const Key* claims, FRAME_PARAMETERS,
                     Size step, float* scores, Key* best) {
    THREAD(i, count);
    if (!is_waiting(claims[i])) return;
    const double *point = points + 3 * i, towards[3] = {FIRST_SEED_TOWARDS};
    double sum = 0;
    Key key;
    if (step) {
        const double* seed = points + 3LL * (unsigned)best[step - 1];
        for (int axis = 0; axis < 3; axis++) sum += (point[axis] - seed[axis]) * (point[axis] - seed[axis]);
        scores[i] = (float)fmin((double)scores[i], sum / unit[i] / unit[i]);
        key = ranked(scores[i], i);
    } else {
        for (int axis = 0; axis < 3; axis++) sum += towards[axis] * FRAME.place(point, axis, 1e18);
        scores[i] = 3e38f;
        key = ranked((float)sum, i) ^ (sum < 0 ? ~0ULL << 32 : 1ULL << 63);  // keeps negative sums in order
    }
    if (key > best[step]) atomicMax(best + step, key);
}

KERNEL name_seeds(Size count, const Key* best, int* seeds) {
    THREAD(i, count);
    seeds[i] = (int)(unsigned)best[i];
}

// A patch is too large for registers, so its members are a heap in memory, the farthest on top.
struct Heap {
    float* squared;
    int* index;

    __device__ float bound() const { return squared[0]; }

    __device__ void offer(float distance, int candidate) {
        if (distance < squared[0]) replace_top(distance, candidate, PATCH_POINTS);
    }

    __device__ void replace_top(float distance, int candidate, int size) {
        int place = 0;
        for (int child = 1; child < size; place = child, child = 2 * child + 1) {
            child += child + 1 < size && squared[child + 1] > squared[child];
            if (!(squared[child] > distance)) break;
            squared[place] = squared[child], index[place] = index[child];
        }
        squared[place] = distance, index[place] = candidate;
    }
};

KERNEL find_members(Size patches, const int* seeds, Size count, const Point* points, const Box* boxes, Size leaves,
                    double unzoom, int* members, float* distances) {
    THREAD(i, patches);
    Heap heap{distances + i * PATCH_POINTS, members + i * PATCH_POINTS};
    for (int k = 0; k < PATCH_POINTS; k++) heap.squared[k] = 3e38f, heap.index[k] = -1;
    search(heap, points[seeds[i]], seeds[i], points, (int)count, boxes, (int)leaves);
    for (int last = PATCH_POINTS - 1; last >= 0; last--) {
        const float squared = heap.squared[0];
        const int member = heap.index[0];
        heap.replace_top(heap.squared[last], heap.index[last], last);
        heap.squared[last] = member < 0 ? 3e38f : sqrtf(squared) * (float)unzoom, heap.index[last] = member;
    }
}

KERNEL fill_patches(Size slots, const int* seeds, const int* members, const float* distances, double reach, double scale,
                    const double* points, const float* unit, Key* best, float* patches, Key* claims, double* scales) {
    THREAD(i, slots);
    const Size patch = i / PATCH_POINTS, seed = seeds[patch], member = members[i];
    const float* sorted = distances + patch * PATCH_POINTS;
    const float gauge = fmaxf(fminf(sorted[GAUGE_RANK - 1], WIDEST_GAUGE * unit[seed]), 1e-37f);
    const float radius = fmaxf(fminf(sorted[PATCH_POINTS - 1], (float)WIDEST_RADIUS * gauge), 1e-37f);
    if (!(gauge / reach < scale * NEAR_REACH && scale < gauge / reach * NEAR_REACH)) scale = gauge / reach;
    for (int axis = 0; axis < 3; axis++) {
        const double offset = member < 0 ? 1e300 : (points[3 * member + axis] - points[3 * seed + axis]) / scale;
        patches[3 * i + axis] = (float)fmin(fmax(offset, -OUT_OF_SIGHT), OUT_OF_SIGHT);
    }
    claims[i] = distances[i] < radius ? ranked(1 - distances[i] / radius, i) : 0;
    if (claims[i]) atomicMax(best + member, claims[i]);
    if (i % PATCH_POINTS == 0) scales[patch] = sorted[FEWEST_MEMBERS - 1] < radius ? scale : 0;
}

KERNEL stitch(Size slots, const float* patches, const int* members, const Key* claims, const double* scales,
              const float* results, const double* points, const float* unit, const Key* best, double* after) {
    THREAD(i, slots);
    const Size member = members[i];
    if (!claims[i] || claims[i] != best[member]) return;
    double move[3], squared = 0;
    for (int axis = 0; axis < 3; axis++) {
        move[axis] = (results[3 * i + axis] - patches[3 * i + axis]) * scales[i / PATCH_POINTS];
        squared += move[axis] * move[axis];
    }
    const double longest = LONGEST_MOVE * (double)unit[member], share = longest / fmax(sqrt(squared), longest + 1e-300);
    for (int axis = 0; axis < 3; axis++)
        after[3 * member + axis] = points[3 * member + axis] + (is_below(move, 1e300) ? share * move[axis] : 0);
}
