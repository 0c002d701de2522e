// The words and figures that the terminal and the HTML page share.
#ifndef FARCALL_CLIENT_RESULTS_TEXT_H_
#define FARCALL_CLIENT_RESULTS_TEXT_H_

#include <string>
#include <utility>
#include <vector>

#include "client/results/record.h"

namespace farcall::results {

// A name from a file or a server must not be able to steer the terminal.
std::string Printable(std::string text);
// A table for the terminal. The first column is set to the left, and the others to the right.
std::string Aligned(const std::vector<std::vector<std::string>>& rows, std::string_view indent);

std::string FourDigits(double number);
// "1.234 µs"
std::string TimeText(double ns);
// "512 B", "1.5 GiB"
std::string BytesText(uint64_t bytes);
// "k=3 n=256"
std::string PointText(const std::map<std::string, int64_t>& point);
// The swept dimensions, or else all of them.
std::string SizeText(const Record& record);
// "matmul in mm.c (-O3)"
std::string SideText(const RecordSide& side);
// "B is slower: it takes 1.031 times as long as A (99% interval 1.027 to 1.034)"
std::string VerdictText(const Comparison& comparison);

// A result's figures, each with its label.
std::vector<std::pair<std::string, std::string>> Facts(const BenchResult& result);
// A comparison's warnings and those of its sides, each once.
std::vector<std::string> Warnings(const Record& record);

// The same for several records. Of those that differ only in their figures, it keeps the first.
std::vector<std::string> WarningDigest(std::span<const Record> records);

// A table with a row for each record.
struct Overview {
  std::vector<std::vector<std::string>> rows;  // The headings come first.
  std::vector<const Record*> records;          // One for each of the other rows.
};

// One for the benchmarks and one for the comparisons, where there are any.
std::vector<Overview> Overviews(std::span<const Record> records);

// The range in which to draw the sides' samples. It leaves out a far tail, which would squeeze the
// rest into one bar, and is never empty.
Interval DrawnRange(std::span<const RecordSide> sides);
// Samples outside the range are counted in the first or last bin.
std::vector<int> Histogram(const std::vector<double>& samples, Interval range, int bins);

}  // namespace farcall::results

#endif  // FARCALL_CLIENT_RESULTS_TEXT_H_
