// What an emission family's header builds on. docs/architecture.md gives the four functions that it defines.
#pragma once
#include "elementary.cuh"
#include "random.cuh"

// Every family's prior for a column starts with these. The shared value is fixed where its own shape is 0.
enum { SHAPE, SHARED_SHAPE, SHARED_RATE, FIRST_OWN };

// The statistics that one thread adds to: those whose index, in any numbering of the family's, is rank modulo size.
struct Share {
    int rank, size;
};

#include FAMILY
