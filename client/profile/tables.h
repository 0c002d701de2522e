// The words and tables that the terminal and the HTML page share. All is plain text. Any thread may
// call these functions.
#ifndef FARCALL_CLIENT_PROFILE_TABLES_H_
#define FARCALL_CLIENT_PROFILE_TABLES_H_

#include <string>
#include <utility>
#include <vector>

#include "farcall/profile.h"

namespace farcall::profile {

struct Table {
  std::string title;
  size_t figures = 0;  // So many of the first columns hold figures, and the rest words.
  std::vector<std::vector<std::string>> rows;  // The headings come first.
  size_t left_out = 0;                         // Rows past the limit.
};

// A row of a hot loop's listing: a line of source, an instruction, or a gap.
struct ListingRow {
  bool is_source = false;
  double share = 0;
  std::string place;  // "mm.c:5", or an address.
  std::string text;
};

// "12.3%", or nothing for 0.
std::string ShareText(double share);
// "mm.c:5"
std::string PlaceText(const std::string& file, int line);
// "A: matmul in mm.c, n=64"
std::string TitleOf(const ProfileResult& result, size_t side);

// The side's figures, each with its label.
std::vector<std::pair<std::string, std::string>> FactsOf(const ProfileResult& result, size_t side);
// Those of operators, functions and lines that have any rows.
std::vector<Table> TablesOf(const SideProfile& profile, size_t most_rows);
Table TableOfChanges(const ProfileResult& result, size_t most_rows);

// "Loop in matmul at mm.c:5: 97.1%"
std::string TitleOf(const HotCode& hot);
// Of more than `most` instructions, it keeps those around the hottest.
std::vector<ListingRow> ListingOf(const SideProfile& profile, const HotCode& hot, size_t most);

}  // namespace farcall::profile

#endif  // FARCALL_CLIENT_PROFILE_TABLES_H_
