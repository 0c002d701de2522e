#include "client/prototypes/dwarf_types.h"

#include <dwarf.h>

#include <algorithm>
#include <vector>

#include "common/types/c_type.h"

namespace farcall::prototypes {
namespace {

using v1::CType;

// Past these, a pointer's target counts as opaque. They keep a context's graph of structs small.
constexpr int kMostTypeDepth = 10;
constexpr int kMostTypesInParameter = 1000;
// Only a loop in damaged information makes a longer chain of typedefs, qualifiers and pointers.
constexpr int kLongestChain = 100;
constexpr uint64_t kLargestType = 1 << 30;

std::vector<Dwarf_Die> ChildrenOf(Dwarf_Die entry) {
  std::vector<Dwarf_Die> children;
  Dwarf_Die child;
  int status = dwarf_child(&entry, &child);
  for (; status == 0; status = dwarf_siblingof(&child, &child)) children.push_back(child);
  if (status < 0) ThrowDamage();
  return children;
}

int TagOf(Dwarf_Die entry) {
  const int tag = dwarf_tag(&entry);
  if (tag == DW_TAG_invalid) ThrowDamage();
  return tag;
}

std::string NameOf(Dwarf_Die entry) {
  const char* name = dwarf_diename(&entry);
  return name == nullptr ? "" : name;
}

bool Has(Dwarf_Die entry, unsigned attribute) {
  return dwarf_hasattr_integrate(&entry, attribute) != 0;
}

// Empty if it is absent, or is worked out at run time.
std::optional<uint64_t> Constant(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&entry, attribute, &found), &value) != 0)
    return std::nullopt;
  return value;
}

int LanguageOf(Dwarf_Die entry) {
  Dwarf_Die unit;
  return dwarf_srclang(dwarf_diecu(&entry, &unit, nullptr, nullptr));
}

uint64_t PointerSizeOf(Dwarf_Die entry) {
  Dwarf_Die unit;
  uint8_t size = 0;
  if (dwarf_diecu(&entry, &unit, &size, nullptr) == nullptr) ThrowDamage();
  return size;
}

bool IsFortran(int language) {
  constexpr int kFortrans[] = {DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95,
                               DW_LANG_Fortran03, DW_LANG_Fortran08};
  return std::ranges::count(kFortrans, language) != 0;
}

bool IsAlias(int tag) {
  return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
         tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

// The sizes of an array's axes, from the outermost. One that varies is 0.
std::vector<uint64_t> AxesOf(Dwarf_Die array) {
  const bool is_fortran = IsFortran(LanguageOf(array));
  std::vector<uint64_t> axes;
  for (const Dwarf_Die& range : ChildrenOf(array)) {
    const std::optional<uint64_t> last = Constant(range, DW_AT_upper_bound);
    const uint64_t first = Constant(range, DW_AT_lower_bound).value_or(is_fortran ? 1 : 0);
    const uint64_t count = Constant(range, DW_AT_count).value_or(last ? *last + 1 - first : 0);
    axes.push_back(count > kLargestType ? 0 : count);
  }
  if (is_fortran) std::ranges::reverse(axes);
  return axes;
}

// A type as its source has it, without the qualifiers that make no difference to a caller.
std::string Spell(const std::optional<Dwarf_Die>& type, int chain = 0) {
  if (!type) return "void";
  if (chain > kLongestChain) ThrowDamage("a type refers to itself");
  const int tag = TagOf(*type);
  if (std::string name = NameOf(*type); !name.empty()) return name;
  std::string inner = Spell(Follow(*type, DW_AT_type), chain + 1);
  if (tag == DW_TAG_const_type) {
    if (inner.ends_with('*')) return inner + " const";
    return inner.starts_with("const ") ? inner : "const " + inner;
  }
  if (IsAlias(tag)) return inner;
  if (tag == DW_TAG_subroutine_type) return inner + " (...)";
  if (tag == DW_TAG_array_type) {
    std::string axes;
    for (const uint64_t size : AxesOf(*type)) axes += size == 0 ? "[]" : Cat("[", size, "]");
    return inner.insert(std::min(inner.find('['), inner.size()), axes);
  }
  if (tag != DW_TAG_pointer_type && tag != DW_TAG_reference_type &&
      tag != DW_TAG_rvalue_reference_type) {
    return tag == DW_TAG_enumeration_type ? "enum {...}" : "struct {...}";
  }
  const std::string mark = tag == DW_TAG_pointer_type     ? "*"
                           : tag == DW_TAG_reference_type ? "&"
                                                          : "&&";
  const size_t suffix = std::min(inner.find('['), inner.find(" (...)"));
  return suffix == std::string::npos ? inner + mark : inner.insert(suffix, Cat(" (", mark, ")"));
}

CType ReadBaseType(Dwarf_Die entry, uint64_t size) {
  const std::string name = NameOf(entry);
  const auto number = [size](uint8_t code, uint64_t least, uint64_t most) {
    if (size < least || size > most || (size & (size - 1)) != 0) return CType();
    return types::NumberType({code, static_cast<uint8_t>(size * 8), 1});
  };
  CType type;
  switch (Constant(entry, DW_AT_encoding).value_or(0)) {
    case DW_ATE_boolean:
      return number(size == 1 ? uint8_t{internal::kBool} : uint8_t{kDLInt}, 1, 8);
    case DW_ATE_float:
      return number(name.find("bf16") == std::string::npos ? kDLFloat : kDLBfloat, 2, 8);
    case DW_ATE_complex_float:
      return number(kDLComplex, 8, 16);
    case DW_ATE_signed:
    case DW_ATE_signed_char:
      type = number(kDLInt, 1, 8);
      break;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
      type = number(kDLUInt, 1, 8);
      break;
    default:
      break;
  }
  type.set_is_character(name == "char");
  return type;
}

// Whether a C++ class runs code when it is copied or destroyed, so that its bytes are not all of
// it.
bool HasCodeOfItsOwn(Dwarf_Die type, const std::vector<Dwarf_Die>& children) {
  const std::string name = NameOf(type);
  return Constant(type, DW_AT_calling_convention) == DW_CC_pass_by_reference ||
         std::ranges::any_of(children, [&](Dwarf_Die child) {
           if (Constant(child, DW_AT_virtuality).value_or(0) != 0 ||
               TagOf(child) == DW_TAG_variant_part)
             return true;
           if (TagOf(child) != DW_TAG_subprogram || Has(child, DW_AT_artificial) ||
               Constant(child, DW_AT_defaulted) == DW_DEFAULTED_in_class) {
             return false;
           }
           if (NameOf(child).starts_with('~')) return true;
           const std::vector<Dwarf_Die> parameters = ChildrenOf(child);
           if (NameOf(child) != name.substr(0, name.find('<')) || parameters.size() != 2)
             return false;
           const std::string copied = Spell(Follow(parameters[1], DW_AT_type));
           return copied == Cat("const ", name, "&") || copied == name + "&" ||
                  copied == name + "&&";
         });
}

// Reads the type of one parameter or result.
class TypeReader {
 public:
  CType Read(std::optional<Dwarf_Die> entry, bool is_const = false) {
    std::string spelling = Spell(entry);
    for (int chain = 0; entry && IsAlias(TagOf(*entry)); entry = Follow(*entry, DW_AT_type)) {
      if (++chain > kLongestChain) ThrowDamage("a type refers to itself");
      is_const |= TagOf(*entry) == DW_TAG_const_type;
    }
    CType type;
    if (!entry) {
      type.set_kind(CType::VOID);
    } else if (depth_ < kMostTypeDepth && --budget_ > 0) {
      ++depth_;
      type = ReadBare(*entry, is_const);
      --depth_;
    }
    type.set_spelling(std::move(spelling));
    type.set_is_const(is_const || type.is_const());
    return type;
  }

 private:
  CType ReadBare(Dwarf_Die entry, bool is_const) {
    const uint64_t size = Constant(entry, DW_AT_byte_size).value_or(0);
    CType type;
    if (size > kLargestType) return type;
    switch (TagOf(entry)) {
      case DW_TAG_base_type:
        type = ReadBaseType(entry, size);
        break;
      case DW_TAG_enumeration_type:
        type = ReadEnumeration(entry, size);
        break;
      case DW_TAG_pointer_type:
      case DW_TAG_reference_type:
      case DW_TAG_rvalue_reference_type:
        return ReadPointer(entry);
      case DW_TAG_array_type:
        return ReadArray(entry, is_const);
      case DW_TAG_structure_type:
      case DW_TAG_class_type:
      case DW_TAG_union_type:
        type = ReadStruct(entry, size);
        break;
      case DW_TAG_subroutine_type:
        type.set_is_const(true);
        break;
      default:
        break;
    }
    type.set_size(size);
    return type;
  }

  CType ReadPointer(Dwarf_Die entry) {
    // Rust has no const types, and says it in the pointer's name.
    const std::string name = NameOf(entry);
    const bool is_const =
        name.starts_with("*const ") || (name.starts_with('&') && !name.starts_with("&mut "));
    CType type = types::PointerTo(Read(Follow(entry, DW_AT_type), is_const), PointerSizeOf(entry));
    type.set_is_reference(TagOf(entry) != DW_TAG_pointer_type || name.starts_with('&'));
    if (type.target().spelling() == "c_void") type.mutable_target()->set_kind(CType::VOID);
    return type;
  }

  CType ReadEnumeration(Dwarf_Die entry, uint64_t size) {
    if (size == 0 || size > sizeof(int64_t) || (size & (size - 1)) != 0) return {};
    const std::optional<Dwarf_Die> underlying = Follow(entry, DW_AT_type);
    const bool is_unsigned = underlying && Read(underlying).dtype().code() == kDLUInt;
    CType type = types::NumberType(
        {is_unsigned ? uint8_t{kDLUInt} : uint8_t{kDLInt}, static_cast<uint8_t>(size * 8), 1});
    for (Dwarf_Die child : ChildrenOf(entry)) {
      Dwarf_Attribute value;
      if (dwarf_attr(&child, DW_AT_const_value, &value) == nullptr || --budget_ <= 0) continue;
      // Compilers write a negative number in a signed form, and libdw would extend the others.
      Dwarf_Sword number = static_cast<Dwarf_Sword>(Constant(child, DW_AT_const_value).value_or(0));
      if (dwarf_whatform(&value) == DW_FORM_sdata) dwarf_formsdata(&value, &number);
      CType::Enumerator* enumerator = type.add_enumerators();
      enumerator->set_name(NameOf(child));
      enumerator->set_value(number);
    }
    return type;
  }

  CType ReadArray(Dwarf_Die entry, bool is_const) {
    if (Has(entry, DW_AT_data_location)) return {};  // Fortran passes a descriptor.
    CType type = Read(Follow(entry, DW_AT_type), is_const);
    const std::vector<uint64_t> axes = AxesOf(entry);
    if (std::ssize(axes) > kMostTypeDepth - depth_) return {};
    for (size_t i = axes.size(); i-- > 0;) {
      CType array;
      array.set_kind(CType::ARRAY);
      array.set_count(Has(entry, DW_AT_GNU_vector) ? 0 : axes[i]);
      array.set_size(axes[i] * type.size());
      if (array.size() > kLargestType) return {};
      *array.mutable_target() = std::move(type);
      type = std::move(array);
    }
    return type;
  }

  // It is opaque unless all its members can be described.
  CType ReadStruct(Dwarf_Die entry, uint64_t size) {
    const std::vector<Dwarf_Die> children = ChildrenOf(entry);
    if (size == 0 || std::ranges::count(open_structs_, entry.addr) != 0 ||
        HasCodeOfItsOwn(entry, children))
      return {};
    CType type;
    type.set_kind(CType::STRUCT);
    type.set_size(size);
    type.set_alignment(Constant(entry, DW_AT_alignment).value_or(0));
    open_structs_.push_back(entry.addr);
    const bool is_plain =
        std::ranges::all_of(children, [&](Dwarf_Die child) { return AddMember(child, type); });
    open_structs_.pop_back();
    if (!is_plain) return {};
    for (CType::Member& member : *type.mutable_members()) {
      // Nobody can tell whether a union holds its string now.
      if (TagOf(entry) == DW_TAG_union_type) ForgetStrings(*member.mutable_type());
    }
    const std::string name = NameOf(entry);
    if (name != "complex<float>" && name != "complex<double>") return type;
    return types::NumberType({kDLComplex, static_cast<uint8_t>(size * 8), 1});
  }

  static void ForgetStrings(CType& type) {
    if (type.kind() == CType::POINTER) return type.mutable_target()->set_is_character(false);
    if (type.has_target()) ForgetStrings(*type.mutable_target());
    for (CType::Member& member : *type.mutable_members()) ForgetStrings(*member.mutable_type());
  }

  bool AddMember(Dwarf_Die entry, CType& whole) {
    const int tag = TagOf(entry);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || Has(entry, DW_AT_declaration))
      return true;
    CType::Member member;
    member.set_name(NameOf(entry));
    const CType& type = *member.mutable_type() = Read(Follow(entry, DW_AT_type));
    if (types::InnermostElement(type).kind() == CType::OPAQUE) return false;
    const uint64_t width = Constant(entry, DW_AT_bit_size).value_or(0);
    uint64_t first_bit = Constant(entry, DW_AT_data_bit_offset)
                             .value_or(8 * Constant(entry, DW_AT_data_member_location).value_or(0));
    // Before DWARF 5, a bit-field is placed from the most significant bit of its unit.
    if (const std::optional<uint64_t> from_top = Constant(entry, DW_AT_bit_offset)) {
      first_bit += 8 * Constant(entry, DW_AT_byte_size).value_or(type.size()) - *from_top - width;
    }
    if (width > 64 || (width != 0 && type.kind() != CType::NUMBER) ||
        first_bit > 8 * whole.size() ||
        first_bit + (width != 0 ? width : 8 * type.size()) > 8 * whole.size()) {
      ThrowDamage("a member lies outside its struct");
    }
    member.set_offset(first_bit / 8);
    member.set_bit_offset(first_bit % 8);
    member.set_bit_size(width);
    whole.set_alignment(std::max(
        {whole.alignment(), type.alignment(), Constant(entry, DW_AT_alignment).value_or(0)}));
    if (!member.name().empty()) {
      *whole.add_members() = std::move(member);
      return true;
    }
    // The members of a base class, or of a struct or union with no name, count as the whole's own.
    for (const CType::Member& inner : type.members()) {
      (*whole.add_members() = inner).set_offset(member.offset() + inner.offset());
    }
    return true;
  }

  int depth_ = 0;
  int budget_ = kMostTypesInParameter;
  std::vector<const void*> open_structs_;
};

// gfortran gives a dummy argument the type of its value, and only its location shows whether the
// caller passes an address. Empty if it has no location.
std::optional<bool> IsPassedByAddress(Dwarf_Die parameter) {
  Dwarf_Attribute location;
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  if (dwarf_getlocations(dwarf_attr(&parameter, DW_AT_location, &location), 0, &base, &start, &end,
                         &steps, &count) <= 0 ||
      count == 0) {
    return std::nullopt;
  }
  const bool is_behind_register =
      steps[0].atom >= DW_OP_breg0 && steps[0].atom <= DW_OP_breg31 && steps[0].number == 0;
  return steps[count - 1].atom == DW_OP_deref || (count == 1 && is_behind_register);
}

std::optional<CType> ReadFortranParameter(Dwarf_Die parameter) {
  const CType type = TypeReader().Read(Follow(parameter, DW_AT_type));
  const bool is_array = type.kind() == CType::ARRAY;
  const std::optional<bool> by_address =
      is_array || type.kind() == CType::VOID ? true : IsPassedByAddress(parameter);
  if (!by_address) return std::nullopt;
  if (!*by_address) return type;
  CType pointer = types::PointerTo(is_array ? type.target() : type, PointerSizeOf(parameter));
  pointer.set_is_reference(type.kind() == CType::NUMBER || type.kind() == CType::STRUCT);
  if (type.kind() != CType::VOID)
    pointer.set_spelling(is_array ? type.spelling() : type.spelling() + "&");
  return pointer;
}

// With -g1, a function has no types at all, and so looks like `void f()`.
bool UnitHasTypes(Dwarf_Die function) {
  Dwarf_Die unit;
  if (dwarf_diecu(&function, &unit, nullptr, nullptr) == nullptr) ThrowDamage();
  return std::ranges::count(ChildrenOf(unit), DW_TAG_base_type, TagOf) != 0;
}

// `function` itself, or the entry that it is a copy of, which has every parameter in order.
Dwarf_Die OriginOf(Dwarf_Die function) {
  for (int chain = 0; dwarf_hasattr(&function, DW_AT_abstract_origin) != 0; ++chain) {
    if (chain > kLongestChain) ThrowDamage("a function refers to itself");
    function = Follow(function, DW_AT_abstract_origin).value_or(function);
  }
  return function;
}

std::vector<Dwarf_Die> ParametersOf(Dwarf_Die function) {
  std::vector<Dwarf_Die> parameters;
  for (const Dwarf_Die& child : ChildrenOf(function)) {
    const int tag = TagOf(child);
    if (tag == DW_TAG_formal_parameter) parameters.push_back(child);
    if (tag == DW_TAG_GNU_formal_parameter_pack)
      std::ranges::copy(ChildrenOf(child), std::back_inserter(parameters));
  }
  return parameters;
}

}  // namespace

std::optional<v1::Prototype> ReadPrototype(Dwarf_Die function) {
  const Dwarf_Die origin = OriginOf(function);
  const int language = LanguageOf(origin);
  const bool is_c = language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
                    language == DW_LANG_C11;
  const std::vector<Dwarf_Die> parameters = ParametersOf(origin);
  const bool is_variadic =
      std::ranges::count(ChildrenOf(origin), DW_TAG_unspecified_parameters, TagOf) != 0;
  if (language == DW_LANG_Mips_Assembler) return std::nullopt;
  if (!Has(origin, DW_AT_prototyped)) {
    if (is_c && (is_variadic || !parameters.empty())) return std::nullopt;
    if (parameters.empty() && !Has(origin, DW_AT_type) && !UnitHasTypes(origin))
      return std::nullopt;
  }

  v1::Prototype prototype;
  *prototype.mutable_result() = TypeReader().Read(Follow(origin, DW_AT_type));
  const std::vector<Dwarf_Die> located = IsFortran(language) ? ParametersOf(function) : parameters;
  if (located.size() != parameters.size()) return std::nullopt;
  for (const Dwarf_Die& parameter : located) {
    std::optional<CType> type = IsFortran(language)
                                    ? ReadFortranParameter(parameter)
                                    : TypeReader().Read(Follow(parameter, DW_AT_type));
    if (!type) return std::nullopt;
    if (type->kind() == CType::VOID) ThrowDamage("a parameter has no type");
    v1::Prototype::Parameter* added = prototype.add_parameters();
    added->set_name(NameOf(parameter));
    *added->mutable_type() = *std::move(type);
  }
  if (is_variadic) prototype.set_fixed_parameters(prototype.parameters_size());
  return prototype;
}

std::optional<Dwarf_Die> Follow(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute reference;
  if (dwarf_attr_integrate(&entry, attribute, &reference) == nullptr) return std::nullopt;
  if (dwarf_formref_die(&reference, &entry) == nullptr) ThrowDamage();
  return entry;
}

void ThrowDamage(std::string_view why) {
  throw Error(ErrorKind::kBadModule, why.empty() ? dwarf_errmsg(-1) : std::string(why));
}

}  // namespace farcall::prototypes
