// The words and figures that the terminal and the HTML page share.
#ifndef FARCALL_CLIENT_RESULTS_TEXT_H_
#define FARCALL_CLIENT_RESULTS_TEXT_H_

#include <string>
#include <utility>
#include <vector>

#include "client/results/record.h"

namespace farcall::results {

// "1.234 µs"
std::string TimeText(double ns);
// "k=3 n=256"
std::string PointText(const std::map<std::string, int64_t>& point);
// "matmul in mm.c (-O3)"
std::string SideText(const Side& side);
// "B is slower: 1.031 times A's time (99%: 1.027 to 1.034)"
std::string VerdictText(const Comparison& comparison);

// A result's figures, each with its label.
std::vector<std::pair<std::string, std::string>> Facts(const BenchResult& result);
// A comparison's warnings and those of its sides, each once.
std::vector<std::string> Warnings(const Record& record);

// Rows of cells, with the headings first: one row for each record.
std::vector<std::vector<std::string>> Overview(std::span<const Record> records);

// The range in which to draw the sides' samples. It leaves out a far tail, which would squeeze the
// rest into one bar, and is never empty.
Interval DrawnRange(std::span<const Side> sides);
// Samples outside the range are counted in the first or last bin.
std::vector<int> Histogram(const std::vector<double>& samples, Interval range, int bins);

}  // namespace farcall::results

#endif  // FARCALL_CLIENT_RESULTS_TEXT_H_
