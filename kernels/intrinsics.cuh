// What translated Python is written in: the twins of gpuhmm/device/intrinsics/, in which a vector is one number.
#pragma once

__device__ inline float infinity() { return __int_as_float(0x7f800000); }

template <class Variable, class Value>
__device__ void assign(Variable& variable, Value value) {
    variable = {decltype(true ? variable : value)(value)};  // the braces refuse to narrow it
}

// C++'s own | would turn two truths into an int.
template <class A, class B> __device__ auto either(A a, B b) { return decltype(true ? A() : B())(a | b); }

template <class First, class Second> struct Pair { First first; Second second; };
template <class First, class Second, class Third> struct Triple { First first; Second second; Third third; };
template <class A, class B> __device__ Pair<A, B> tuple_of(A a, B b) { return {a, b}; }
template <class A, class B, class C> __device__ Triple<A, B, C> tuple_of(A a, B b, C c) { return {a, b, c}; }

template <class A, class B> __device__ auto divide(A a, B b) { return 1.0f * a / b; }
__device__ inline double divide(int a, int b) { return double(a) / b; }
template <class A, class B> __device__ auto greater_of(A a, B b) { return b > a ? b : +a; }
template <class A, class B> __device__ auto lesser_of(A a, B b) { return b < a ? b : +a; }
template <class A, class B> __device__ auto where(bool chosen, A a, B b) { return chosen ? +a : b; }
template <class A> __device__ A square(A a) { return a * a; }
template <class A> __device__ A magnitude(A a) { return a < 0 ? -a : a; }
template <class A> __device__ A negative(A a) { return -a; }

template <class A, class B, class C>
__device__ auto multiply_add(A a, B b, C c) {
    if constexpr (sizeof(a * b + c) == sizeof(double)) return fma(double(a), double(b), double(c));
    else return fmaf(a, b, c);
}

__device__ inline float floats(double value) { return value; }
__device__ inline double doubles(double value) { return value; }
__device__ inline bool any_of(bool mask) { return mask; }
__device__ inline float maximum(float candidate, float best) { return fmaxf(candidate, best); }
__device__ inline float exp2_near_zero(float x) { return exp2f(x); }
__device__ inline float power_of_two(float power) { return __int_as_float((int(fmaxf(power, -127)) + 127) << 23); }
__device__ inline float exponent_of(float x) { return x > 0 ? (__float_as_int(x) >> 23) - 127 : -infinity(); }
__device__ inline float mantissa_of(float x) { return __int_as_float((__float_as_int(x) & 0x7FFFFF) | 0x3F800000); }
__device__ inline double scalar_cos_pi(double x) { return cospi(x); }
__device__ inline const float* as_floats(const float* pointer) { return pointer; }
__device__ inline float with_element(float, int, double value) { return value; }
template <class Table> __device__ float lookup(Table table, float index) { return table[index == index ? int(index) : 0]; }
template <class Entry> __device__ Entry* row_of(Entry* table, long long row, int width) { return table + row * width; }
__device__ inline void count_one(double* target) { atomicAdd(target, 1.0); }
__device__ inline double element(double value, int) { return value; }
__device__ inline bool belongs(const short* path, int index, int label) { return path[index] == label; }

// Over a warp, in a fixed order.
__device__ inline void store_total(double* target, double value) {
    for (int distance = 1; distance < 32; distance *= 2) value += __shfl_xor_sync(~0u, value, distance);
    if (threadIdx.x % 32 == 0) *target = value;
}
