#include "client/tune/condition.h"

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "client/workload/refuse.h"

namespace farcall::tune {
namespace {

using Values = Condition::Values;
using Term = std::function<Scalar(Values)>;

// Parsing and evaluating both recurse, at most once for each byte.
constexpr size_t kLongestCondition = 1000;
constexpr int kDeepestCondition = 32;

int64_t NumberIn(const Scalar& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return *number;
  Refuse("'", std::get<std::string>(value), "' is not a whole number; only == and != take text");
}

// Division rounds down, as in a signature.
int64_t Calculate(std::string_view sign, int64_t a, int64_t b) {
  if (sign == "min") return std::min(a, b);
  if (sign == "max") return std::max(a, b);
  int64_t result = 0;
  bool overflows = false;
  if (sign == "+") {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (sign == "-") {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (sign == "*") {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (b == 0) {
    Refuse("it divides by zero");
  } else if (b == -1) {
    return sign == "%" ? 0 : Calculate("-", 0, a);
  } else {
    const bool rounds_up = a % b != 0 && (a < 0) != (b < 0);
    result = sign == "%" ? a % b + (rounds_up ? b : 0) : a / b - rounds_up;
  }
  if (overflows) Refuse("a number does not fit in 64 bits");
  return result;
}

bool Relates(std::string_view sign, const Scalar& a, const Scalar& b) {
  if (sign == "==" || sign == "!=") return (a == b) == (sign == "==");
  const std::strong_ordering order = NumberIn(a) <=> NumberIn(b);
  if (std::is_eq(order)) return sign.ends_with('=');
  return std::is_lt(order) == sign.starts_with('<');
}

Term Arithmetic(std::string_view sign, Term a, Term b) {
  return [sign, a = std::move(a), b = std::move(b)](Values values) -> Scalar {
    return Calculate(sign, NumberIn(a(values)), NumberIn(b(values)));
  };
}

// `b` is evaluated only if `a` does not settle it.
Term Logical(bool is_or, Term a, Term b) {
  return [is_or, a = std::move(a), b = std::move(b)](Values values) -> Scalar {
    return int64_t{(NumberIn(a(values)) != 0) == is_or ? is_or : NumberIn(b(values)) != 0};
  };
}

Term Negation(Term a) {
  return [a = std::move(a)](Values values) -> Scalar { return int64_t{NumberIn(a(values)) == 0}; };
}

Term Fixed(Scalar value) {
  return [value = std::move(value)](Values) { return value; };
}

bool IsWordPart(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// Takes C's spellings and Python's, each with its own language's precedence.
class ConditionParser {
 public:
  ConditionParser(std::string_view text, const std::vector<std::string>& names)
      : rest_(text), names_(names) {}

  Term Whole() {
    Term term = Either();
    if (!rest_.empty()) Unexpected(rest_.starts_with('=') ? "==" : "an operator");
    return term;
  }

 private:
  Term Either() {
    if (++depth_ > kDeepestCondition) Refuse("it is nested too deeply");
    Term term = Both();
    while (Take({"||", "or"})) term = Logical(true, std::move(term), Both());
    --depth_;
    return term;
  }

  Term Both() {
    Term term = Negated();
    while (Take({"&&", "and"})) term = Logical(false, std::move(term), Negated());
    return term;
  }

  Term Negated() { return Take({"not"}) ? Negation(Negated()) : Chain(); }

  // "8 <= A < 64" means both comparisons.
  Term Chain() {
    Term first = Sum();
    std::vector<std::pair<std::string_view, Term>> links;
    while (const auto sign = Take({"==", "!=", "<=", ">=", "<", ">"})) {
      links.emplace_back(*sign, Sum());
    }
    if (links.empty()) return first;
    return [first = std::move(first), links = std::move(links)](Values values) -> Scalar {
      Scalar left = first(values);
      for (const auto& [sign, term] : links) {
        Scalar right = term(values);
        if (!Relates(sign, left, right)) return int64_t{0};
        left = std::move(right);
      }
      return int64_t{1};
    };
  }

  Term Sum() {
    Term term = Product();
    while (const auto sign = Take({"+", "-"})) term = Arithmetic(*sign, std::move(term), Product());
    return term;
  }

  Term Product() {
    Term term = Operand();
    while (const auto sign = Take({"*", "//", "/", "%"})) {
      term = Arithmetic(*sign, std::move(term), Operand());
    }
    return term;
  }

  Term Operand() {
    if (Take({"-"})) return Arithmetic("-", Fixed(int64_t{0}), Operand());
    if (Take({"!"})) return Negation(Operand());
    if (Take({"("})) return Before(")");
    if (const auto quote = Take({"'", "\""})) {
      const size_t end = rest_.find(*quote);
      if (end == std::string_view::npos) Refuse("a quote is not closed");
      return Fixed(ScalarOf(Consume(end + 1).substr(0, end)));
    }
    if (const auto function = Take({"min", "max"})) {
      if (!Take({"("})) Unexpected("(");
      Term first = Before(",");
      return Arithmetic(*function, std::move(first), Before(")"));
    }
    const std::string word = Consume(std::ranges::find_if_not(rest_, IsWordPart) - rest_.begin());
    if (word.empty()) Unexpected("a name or a number");
    if (absl::ascii_isdigit(word[0])) {
      const Scalar number = ScalarOf(word);
      if (number.index() != 0 || rest_.starts_with('.')) Refuse("it takes only whole numbers");
      return Fixed(number);
    }
    const size_t index = std::ranges::find(names_, word) - names_.begin();
    if (index == names_.size()) {
      Refuse(word, " is not one of ", absl::StrJoin(names_, ", "), "; put text in quotes");
    }
    return [index](Values values) { return *values[index]; };
  }

  // An expression, and the sign that closes it.
  Term Before(const char* sign) {
    Term term = Either();
    if (!Take({sign})) Unexpected(sign);
    return term;
  }

  // Skips white space, and then the first of `signs` that is next.
  std::optional<std::string_view> Take(std::initializer_list<std::string_view> signs) {
    while (!rest_.empty() && absl::ascii_isspace(rest_[0])) rest_.remove_prefix(1);
    for (const std::string_view sign : signs) {
      if (!rest_.starts_with(sign)) continue;
      const std::string_view after = rest_.substr(sign.size());
      if (IsWordPart(sign[0]) && !after.empty() && IsWordPart(after[0])) continue;
      rest_ = after;
      return sign;
    }
    return std::nullopt;
  }

  std::string Consume(size_t size) {
    return std::string(std::exchange(rest_, rest_.substr(size)).substr(0, size));
  }

  [[noreturn]] void Unexpected(const char* wanted) const {
    Refuse("expected ", wanted, rest_.empty() ? " at the end" : Cat(" at '", rest_, "'"));
  }

  std::string_view rest_;
  const std::vector<std::string>& names_;
  int depth_ = 0;
};

}  // namespace

Scalar ScalarOf(const std::string& text) {
  if (int64_t number = 0; absl::SimpleAtoi(text, &number)) return number;
  return text;
}

Condition::Condition(std::string text, const std::vector<std::string>& names)
    : text_(std::move(text)) {
  if (text_.size() > kLongestCondition) {
    Refuse("a condition may have ", kLongestCondition, " characters at most");
  }
  const absl::Status status = Catch([&] { evaluate_ = ConditionParser(text_, names).Whole(); });
  ThrowIfError(WithContext(status, Cat("the condition '", text_, "'")));
}

bool Condition::Holds(Values values) const {
  try {
    return NumberIn(evaluate_(values)) != 0;
  } catch (const Error& error) {
    Refuse("the condition '", text_, "': ", error.what());
  }
}

}  // namespace farcall::tune
