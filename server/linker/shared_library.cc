#include "server/linker/shared_library.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "server/linker/dependencies.h"
#include "server/linker/symbol_binding.h"
#include "server/linker/symbol_overrides.h"
#include "server/linker/thread_destructors.h"
#include "server/linker/variable_watch.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

// A larger library is copied only if it would go wrong otherwise.
constexpr size_t kLargestCheapCopy = 32 << 20;

absl::Status ExplainDlopen(const std::string& name, const fs::path& path) {
  const std::string cause =
      absl::StrReplaceAll(dlerror(), {{path.string() + ": ", ""}, {path.string(), name}});
  std::string advice;
  if (absl::StrContains(cause, "GLIBC_")) {
    advice = Cat("; the server has glibc ", gnu_get_libc_version(),
                 ", so build with --cc zig, or with a --sysroot that is no newer");
  } else if (absl::StrContains(cause, "undefined symbol")) {
    advice = "; link the library that defines it, or add its source";
  } else if (absl::StrContains(cause, "cannot open shared object")) {
    advice =
        "; link that library statically, load it in this session first and keep it, or install it "
        "on the device where the sandbox lets code read (--allow-read)";
  }
  return Failure(ErrorKind::kBadModule, name, " cannot be loaded: ", cause, advice);
}

const link_map& LinkMapOf(void* handle) {
  link_map* map = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, &map);
  return *map;
}

std::vector<int> ListThreads() {
  std::vector<int> threads;
  std::error_code error;
  for (fs::directory_iterator next("/proc/self/task", error), end; next != end;
       next.increment(error)) {
    if (int id = 0; absl::SimpleAtoi(next->path().filename().string(), &id)) threads.push_back(id);
  }
  std::ranges::sort(threads);
  return threads;
}

bool ImportsAny(const ElfFile& elf, std::initializer_list<const char*> prefixes) {
  return std::ranges::any_of(prefixes, [&](const char* prefix) {
    const auto first = elf.undefined.lower_bound(prefix);
    return first != elf.undefined.end() && first->starts_with(prefix);
  });
}

// Its variables hold only buffers, its threads, and settings that ModuleContext follows.
bool IsThreadedRuntime(const ElfFile& elf) {
  return elf.soname.starts_with("libopenblas") || elf.soname.starts_with("libgomp") ||
         elf.soname.starts_with("libomp.");
}

bool SetsProcessSettings(const ElfFile& elf) {
  return IsThreadedRuntime(elf) ||
         ImportsAny(elf,
                    {"chdir", "fchdir", "_ZNSt10filesystem12current_path", "umask", "setlocale",
                     "setenv", "unsetenv", "putenv", "clearenv", "sched_setaffinity",
                     "pthread_setaffinity_np", "omp_set_", "openblas_set_num_threads"});
}

bool MayChangeProcessSettings(const ElfFile& elf) {
  return SetsProcessSettings(elf) ||
         ImportsAny(elf, {"rand", "srand", "drand48", "lrand48", "mrand48", "seed48", "initstate",
                          "setstate", "syscall", "dlopen", "dlsym", "_ZSt4cout", "_ZSt4cerr",
                          "_ZSt4clog"}) ||
         !std::ranges::all_of(elf.needed, IsRuntimeLibrary, &ElfString::text);
}

}  // namespace

struct SharedLibrary::Table {
  absl::Mutex mutex;
  std::map<const char*, SharedLibrary*, std::less<>> by_end ABSL_GUARDED_BY(mutex);
  std::set<std::shared_ptr<SharedLibrary>> kept ABSL_GUARDED_BY(mutex);
  std::vector<SharedLibrary*> released ABSL_GUARDED_BY(mutex);  // The table owns these,
  std::vector<SharedLibrary*>
      waiting;  // and these, which could not be unloaded when it last tried.

  SharedLibrary* At(const void* address) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    const auto next = by_end.upper_bound(static_cast<const char*>(address));
    return next != by_end.end() && next->second->Has(address) ? next->second : nullptr;
  }
};

// It is never destroyed, since a crash may read it.
SharedLibrary::Table& SharedLibrary::table() {
  static auto* const table = new Table;
  return *table;
}

SharedLibrary::SharedLibrary(const Options& options, Mapping file, ElfFile elf)
    : name_(options.name),
      role_(options.role),
      context_(options.context),
      file_(std::move(file)),
      elf_(std::move(elf)) {}

absl::StatusOr<std::shared_ptr<SharedLibrary>> SharedLibrary::Open(const Options& options) {
  FARCALL_ASSIGN_OR_RETURN(Mapping file, Mapping::OfFile(options.path));
  FARCALL_ASSIGN_OR_RETURN(ElfFile elf, ElfFile::Read(options.name, file.view()));
  // The last owner may be dropped on any thread, and from the library's own code.
  const auto release = [](SharedLibrary* released) {
    const absl::MutexLock lock(&table().mutex);
    table().released.push_back(released);
  };
  const std::shared_ptr<SharedLibrary> library(
      new SharedLibrary(options, std::move(file), std::move(elf)), release);
  FARCALL_RETURN_IF_ERROR(library->Load(options));
  return library;
}

absl::Status SharedLibrary::Load(const Options& options) {
  const bool is_module = role_ == Role::kModule;
  if (is_module && MayChangeProcessSettings(elf_)) context_->SeparateProcessSettings();
  const ModuleContext::Scope scope(*context_);
  void* const loaded = FindLoaded(options.path);
  if (loaded != nullptr && OfHandle(loaded) == nullptr) {
    // The worker or another library uses this file of the system's, such as libm.
    return OpenFile(options.path);
  }

  FARCALL_ASSIGN_OR_RETURN(const Dependencies needed, Dependencies::Open(options, elf_));
  dependencies_ = needed.libraries();
  ElfEditor editor(elf_);
  // A library that asks where its file is may want to find others beside it.
  const bool may_copy = file_.size() <= kLargestCheapCopy && !elf_.undefined.contains("dladdr");
  if (is_module && (may_copy || !ClaimUniqueSymbols(elf_))) {
    SeparateUniqueSymbols(elf_, needed.handles(), editor);
  }
  if (is_module && may_copy) TakeOverThreadDestructors(elf_, editor);
  BindAsInProgram(name_, elf_, needed.handles(), editor);
  is_copy_ = loaded != nullptr || editor.has_changes() || needed.need_renaming();
  threads_before_ = ListThreads();
  AllocationLog allocations;
  if (is_copy_) {
    needed.Rename(editor);
    FARCALL_ASSIGN_OR_RETURN(const TemporaryFolder folder,
                             TemporaryFolder::Create(ModuleContext::SessionFolder()));
    const fs::path copy = folder.path() / options.path.filename();
    FARCALL_RETURN_IF_ERROR(
        WithContext(editor.Write(file_.view(), copy), Cat(name_, " cannot be loaded")));
    FARCALL_RETURN_IF_ERROR(OpenFile(copy));
  } else {
    FARCALL_RETURN_IF_ERROR(OpenFile(options.path));
  }
  allocations.Stop();
  Register();
  NoteRuntimes(handle_);
  if (!is_module) return absl::OkStatus();

  OverrideDependencies();
  if (options.watch_variables && !IsThreadedRuntime(elf_)) {
    variables_ = std::make_shared<VariableWatch>(VariableWatch::Library{
        handle_, base_, elf_, file_.view(), !std::ranges::includes(threads_before_, ListThreads()),
        allocations});
    context_->Watch(variables_);
  }
  for (const std::shared_ptr<SharedLibrary>& dependency : dependencies_) {
    if (dependency->role_ == Role::kModule) context_->AlsoWatch(*dependency->context_);
  }
  context_->FinishLoading(SetsProcessSettings(elf_));
  return absl::OkStatus();
}

absl::Status SharedLibrary::OpenFile(const fs::path& path) {
  handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) return ExplainDlopen(name_, path);
  if (void* host = elf_.variables.contains("farcall_host") ? Find("farcall_host") : nullptr) {
    *static_cast<const FarcallHost**>(host) = farcall_host;
  }
  // What the dynamic linker has found for it stays: idle threads would not survive their library.
  for (const ElfString& needed : elf_.needed) {
    void* const library = FindLoaded(needed.text);
    if (library == nullptr || OfHandle(library) != nullptr) continue;
    dlopen(needed.text.c_str(), RTLD_NOW | RTLD_NOLOAD);
  }
  return absl::OkStatus();
}

void SharedLibrary::OverrideDependencies() {
  auto overrides = std::make_shared<SymbolOverrides>(handle_);
  if (overrides->slots().empty()) return;
  for (const SymbolOverrides::Slot& slot : overrides->slots()) {
    const std::shared_ptr<SharedLibrary> owner = Containing(slot.word);
    if (owner == nullptr || owner->variables_ == nullptr) continue;
    if (!owner->overridden_.insert(slot.word).second) continue;
    owner->variables_->Ignore({reinterpret_cast<const char*>(slot.word), sizeof(*slot.word)});
  }
  overrides_ = std::move(overrides);
  context_->Own(overrides_);
}

void SharedLibrary::Register() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the dynamic linker keeps it as an integer.
  base_ = reinterpret_cast<char*>(LinkMapOf(handle_).l_addr);
  for (const ElfW(Phdr) & segment : elf_.segments) {
    if (segment.p_type != PT_LOAD) continue;
    if (begin_ == nullptr) begin_ = base_ + segment.p_vaddr;
    end_ = base_ + segment.p_vaddr + segment.p_memsz;
  }
  const absl::MutexLock lock(&table().mutex);
  // These are of libraries that the dynamic linker has unloaded later than it was asked to.
  auto& by_end = table().by_end;
  for (auto old = by_end.upper_bound(begin_); old != by_end.end() && old->second->begin_ < end_;) {
    delete old->second;
    old = by_end.erase(old);
  }
  for (auto old = by_end.begin(); old != by_end.end() && !elf_.soname.empty(); ++old) {
    old->second->is_superseded_ |= old->second->elf_.soname == elf_.soname;
  }
  by_end[end_] = this;
}

void SharedLibrary::UnloadReleased() {
  Table& all = table();
  // Unloading one library may release those that it needs.
  for (std::vector<SharedLibrary*> libraries;; libraries.clear()) {
    {
      const absl::MutexLock lock(&all.mutex);
      if (all.released.empty()) return;
      libraries.swap(all.released);
    }
    libraries.insert(libraries.end(), all.waiting.begin(), all.waiting.end());
    all.waiting.clear();
    const std::vector<int> threads = ListThreads();
    for (SharedLibrary* library : libraries) {
      library->MayStillRun(threads) ? all.waiting.push_back(library) : library->Unload();
    }
  }
}

// Nothing tells whose a thread is, so any that is younger than the library may be running its code.
bool SharedLibrary::MayStillRun(const std::vector<int>& threads) const {
  if (end_ == nullptr) return false;
  // A library such as OpenBLAS ends its threads in its destructor, and only there.
  const bool ends_its_threads = elf_.destructors > 1 && elf_.undefined.contains("pthread_join") &&
                                !elf_.undefined.contains("pthread_detach");
  if (!ends_its_threads && !std::ranges::includes(threads_before_, threads)) return true;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    if (Has(reinterpret_cast<void*>(action.sa_handler))) return true;
  }
  return false;
}

// Deletes this object, unless the dynamic linker keeps the library.
void SharedLibrary::Unload() {
  variables_.reset();
  if (handle_ != nullptr) {
    // The module's own settings may point into it, and its destructors must change nobody else's.
    const std::shared_ptr<ModuleContext> unloading = ModuleContext::Create(0);
    if (MayChangeProcessSettings(elf_)) unloading->SeparateProcessSettings();
    const ModuleContext::Scope scope(*unloading);
    overrides_.reset();
    RunThreadDestructors(begin_, end_);
    ForgetRuntimes(begin_, end_);
    const std::string path = loaded_path();
    dlclose(handle_);
    // Another thread may have its thread-local objects, or another runtime may have opened it.
    if (end_ != nullptr && FindLoaded(path) == handle_) return;
  }
  {
    const absl::MutexLock lock(&table().mutex);
    table().by_end.erase(end_);
  }
  delete this;
}

std::shared_ptr<SharedLibrary> SharedLibrary::Containing(const void* address) {
  const absl::MutexLock lock(&table().mutex);
  SharedLibrary* library = table().At(address);
  return library != nullptr ? library->weak_from_this().lock() : nullptr;
}

const SharedLibrary* SharedLibrary::OfHandle(void* handle) {
  const void* inside = LinkMapOf(handle).l_ld;
  const absl::MutexLock lock(&table().mutex);
  const SharedLibrary* library = table().At(inside);
  return library != nullptr && library->handle_ == handle ? library : nullptr;
}

// A signal handler cannot wait for a lock.
SharedLibrary::CodePlace SharedLibrary::Describe(const void* address)
    ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const SharedLibrary* library = table().At(address);
  if (library == nullptr) return {};
  CodePlace place = {library->name_};
  const size_t offset = static_cast<const char*>(address) - library->base_;
  ForEachStaticSymbol(library->file_.view(), [&](std::string_view name, const ElfW(Sym) & symbol) {
    // The compiler may add a local alias for an exported function. Exported ones come last.
    // On 32-bit Arm, the lowest bit of a function's address says that its code is Thumb.
    const size_t start = symbol.st_value & ~size_t{sizeof(void*) == 4};
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && offset - start < symbol.st_size) {
      place.function = name;
    }
  });
  return place;
}

void SharedLibrary::KeepForever() {
  const absl::MutexLock lock(&table().mutex);
  table().kept.insert(shared_from_this());
}

void* SharedLibrary::Find(const std::string& symbol) const {
  return dlsym(handle_, symbol.c_str());
}

std::string SharedLibrary::loaded_path() const { return LinkMapOf(handle_).l_name; }

}  // namespace farcall::server
