// A pixel keeps the float bits of its nearest point's nearness, with that point's luminance in the last byte.

KERNEL draw_views(Size count, const float* points, const unsigned char* luminance, const float* cameras, Size views,
                  Size side, unsigned* images) {
    THREAD(i, count);
    const float x = points[3 * i], y = points[3 * i + 1], z = points[3 * i + 2];
    for (int view = 0; view < views; view++) {
        const float* m = cameras + 12 * view;
        const float nearness = 1 / (m[8] * x + m[9] * y + m[10] * z + m[11]);
        const int column = (int)((m[0] * x + m[1] * y + m[2] * z + m[3]) * nearness);
        const int row = (int)((m[4] * x + m[5] * y + m[6] * z + m[7]) * nearness);
        if ((unsigned)column >= side || (unsigned)row >= side) continue;
        unsigned* pixel = images + (view * side + row) * side + column;
        const unsigned key = __float_as_uint(nearness) & ~255u | luminance[i];
        if (key > *pixel) atomicMax(pixel, key);
    }
}

// One thread for each column of each view. A total holds the count of pixels above the sum of their luminance.
KERNEL sum_views(Size threads, const unsigned* images, Size side, Key* totals) {
    THREAD(i, threads);
    Key total = 0;
    for (int row = 0; row < side; row++)
        if (const unsigned key = images[(i / side * side + row) * side + i % side]) total += 1ULL << 32 | (key & 255);
    atomicAdd(totals + i / side, total);
}

KERNEL average_views(Size views, const Key* totals, float* means) {
    THREAD(i, views);
    means[i] = (float)(unsigned)totals[i] / fmaxf(1, (float)(totals[i] >> 32));
}
