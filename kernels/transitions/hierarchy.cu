// With the rows integrated out: draws the table counts, then α and γ, then β, then κ. A thread to a column.
#include "transitions/path_prior.cuh"

// The sum of Bernoulli(base / (base + extra + i)) for i below `count`, in about as many steps as it has successes.
// The chances only fall, so a geometric skip at the present chance, thinned by the chance where it lands, is exact.
__device__ int count_tables(double base, double extra, int count, Stream stream, int number) {
    int tables = count && extra == 0;
    for (int trial = tables; trial < count;) {
        const Words random = stream.words(number, trial);
        const double mass = base + extra + trial, skip = log(unit(random[0])) / log1p(-base / mass);
        if (!(skip < count - trial)) break;
        tables += unit(random[1]) * (mass + int(skip)) < mass;
        trial += int(skip) + 1;
    }
    return tables;
}

extern "C" __global__ void __launch_bounds__(THREADS) update_hierarchy(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain &stored = args.chains[team.item], chain = stored;
    if (chain.idle) return;
    const PathPrior prior{args, chain, team};
    const Stream weights(chain, Purpose::WEIGHTS), seating(chain, Purpose::TABLES);
    Margin* margins = args.margins + chain.states;
    const int size = chain.k_plus;
    int all_tables = 0;
    double log_total = -infinity();
    for (int k = team.rank; k < size; k += TEAM) {
        const double base = chain.alpha * exp(margins[k].log_weight);
        int tables = 0;
        for (int row = 0; row <= size; ++row)
            tables += count_tables(base, row == k + 1 ? chain.stickiness : 0, prior.count(row, k), seating, cell_number(row, k));
        margins[k].log_weight = draw_log_gamma(tables, weights, k, 0);
        all_tables += tables, log_total = log_add(log_total, margins[k].log_weight);
    }
    all_tables = team.sum(all_tables);
    log_total = team.reduce(log_total, [](double left, double right) { return log_add(left, right); });

    const auto given_alpha = [&](double alpha) {
        return all_tables * log(alpha) - log_rising(alpha, chain.sequences) - prior.log_totals(alpha + chain.stickiness);
    };
    const auto given_gamma = [&](double gamma) { return size * log(gamma) - log_rising(gamma, all_tables); };
    chain.alpha = metropolis(args, chain, given_alpha, chain.alpha, args.alpha_prior, all_tables - size, Purpose::ALPHA);
    chain.gamma = metropolis(args, chain, given_gamma, chain.gamma, args.gamma_prior, size - 1, Purpose::GAMMA);

    const double log_tail = draw_log_gamma(chain.gamma, weights, size, 0);
    log_total = log_add(log_total, log_tail);
    for (int k = team.rank; k < size; k += TEAM) margins[k].log_weight -= log_total;
    chain.stickiness = prior.update_stickiness();  // each thread reads only the weights that it wrote
    team.sync();
    if (team.rank) return;
    margins[size].log_tail = log_tail - log_total;
    stored.alpha = chain.alpha, stored.gamma = chain.gamma, stored.stickiness = chain.stickiness;
}
