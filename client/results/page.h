// What the HTML reports are made of. A page has its charts in inline SVG. It has no script, and
// fetches nothing. Any thread may call these functions.
#ifndef FARCALL_CLIENT_RESULTS_PAGE_H_
#define FARCALL_CLIENT_RESULTS_PAGE_H_

#include <functional>
#include <string>
#include <vector>

#include "farcall/bench.h"

namespace farcall::results {

// The page has the classes c0, c1 and so on.
inline constexpr size_t kColours = 6;

// A whole document. `title` is text, and `body` is HTML.
std::string Page(const std::string& title, const std::string& body);
// Text as HTML, for an element or a quoted attribute.
std::string Escape(const std::string& text);
// Rows of text, with the headings first.
std::string TextTable(const std::vector<std::vector<std::string>>& rows);
// Empty if there are none.
std::string WarningList(const std::vector<std::string>& warnings);

std::string Plain(double number);
// "2.5 µs", without the zeros that a measured figure keeps.
std::string TickTime(double ns);

struct Axis {
  // From 0 to 1.
  double Place(double value) const;
  // A few round numbers.
  std::vector<double> Ticks() const;

  Interval range;
  std::function<std::string(double)> label = Plain;
  bool logarithmic = false;
};

// One figure, drawn mark by mark. It is not thread-safe.
class Chart {
 public:
  Chart(Axis x, Axis y, const std::vector<double>& x_ticks);

  void Bar(size_t colour, Interval x, double height);
  void Line(size_t colour, double x1, double y1, double x2, double y2);
  void Dot(size_t colour, double x, double y, double radius, const std::string& tip = "");

  std::string Figure(const std::string& caption) const;

 private:
  double X(double x) const;
  double Y(double y) const;

  Axis x_;
  Axis y_;
  std::string svg_;
};

}  // namespace farcall::results

#endif  // FARCALL_CLIENT_RESULTS_PAGE_H_
