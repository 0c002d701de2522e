#include "common/credentials/x509.h"

#include <arpa/inet.h>

#include <utility>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "absl/strings/str_join.h"

namespace farcall::credentials {
namespace {

constexpr int kValidDays = 3650;
// For a machine whose clock is behind.
constexpr int kBackdatedDays = 1;

template <typename T, typename R>
std::unique_ptr<T, R (*)(T*)> Own(T* pointer, R (*free)(T*)) {
  return {pointer, free};
}

auto ReaderOf(std::string_view text) {
  return Own(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
}

// Without this, OpenSSL would ask on the terminal.
int NoPassword(char*, int, int, void*) { return -1; }

void Require(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  throw Error(ErrorKind::kInternal, Cat("OpenSSL failed: ", reason == nullptr ? "" : reason));
}

template <typename Write>
std::string Written(Write write) {
  const auto memory = Own(BIO_new(BIO_s_mem()), BIO_free);
  Require(memory != nullptr && write(memory.get()) == 1);
  std::string text(BIO_pending(memory.get()), '\0');
  BIO_read(memory.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

void FreeStack(STACK_OF(X509) * stack) { sk_X509_free(stack); }

// It borrows the certificates.
auto StackOf(const std::vector<Certificate>& certificates) {
  auto stack = Own(sk_X509_new_null(), FreeStack);
  for (const Certificate& certificate : certificates) sk_X509_push(stack.get(), certificate.get());
  return stack;
}

uint64_t RandomSerial() {
  uint64_t serial = 0;
  Require(RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof(serial)) == 1);
  return serial;
}

using Extensions = std::vector<std::pair<int, std::string>>;

// A signer with no certificate signs its own.
Certificate Issue(const Signer& signer, const Key& key, const std::string& name,
                  Extensions extensions) {
  Certificate certificate(X509_new(), X509_free);
  X509* made = certificate.get();
  X509* issuer = signer.certificate != nullptr ? signer.certificate.get() : made;
  Require(made != nullptr && X509_set_version(made, X509_VERSION_3) == 1 &&
          ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), RandomSerial()) == 1 &&
          X509_time_adj_ex(X509_getm_notBefore(made), -kBackdatedDays, 0, nullptr) != nullptr &&
          X509_time_adj_ex(X509_getm_notAfter(made), kValidDays, 0, nullptr) != nullptr &&
          X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_UTF8,
                                     reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                     0) == 1 &&
          X509_set_issuer_name(made, X509_get_subject_name(issuer)) == 1 &&
          X509_set_pubkey(made, key.get()) == 1);
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  if (issuer != made) extensions.emplace_back(NID_authority_key_identifier, "keyid");
  X509V3_CTX context = {};
  X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const auto extension =
        Own(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()), X509_EXTENSION_free);
    Require(extension != nullptr && X509_add_ext(made, extension.get(), -1) == 1);
  }
  Require(X509_sign(made, signer.key.get(), EVP_sha256()) > 0);
  return certificate;
}

// The usage keeps a client from posing as the server, and the reverse.
Extensions ForEndpoint(const char* usage) {
  return {{NID_basic_constraints, "critical,CA:FALSE"},
          {NID_key_usage, "critical,digitalSignature"},
          {NID_ext_key_usage, usage}};
}

}  // namespace

std::vector<Certificate> ParseCertificates(std::string_view pem) {
  std::vector<Certificate> certificates;
  const auto reader = ReaderOf(pem);
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  ERR_clear_error();  // Or this thread's next use of TLS would find it.
  return certificates;
}

Key ParseKey(std::string_view pem) {
  Key key(PEM_read_bio_PrivateKey(ReaderOf(pem).get(), nullptr, NoPassword, nullptr),
          EVP_PKEY_free);
  ERR_clear_error();
  return key;
}

std::string ToPem(const Certificate& certificate) {
  return Written([&](BIO* out) { return PEM_write_bio_X509(out, certificate.get()); });
}

std::string ToPem(const Key& key) {
  return Written([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

bool IsKeyOf(const Certificate& certificate, const Key& key) {
  const bool matches = X509_check_private_key(certificate.get(), key.get()) == 1;
  ERR_clear_error();
  return matches;
}

bool NamesHost(const Certificate& certificate, const std::string& host) {
  const bool named = X509_check_ip_asc(certificate.get(), host.c_str(), 0) == 1 ||
                     X509_check_host(certificate.get(), host.data(), host.size(), 0, nullptr) == 1;
  ERR_clear_error();
  return named;
}

absl::Status VerifyClient(const std::vector<Certificate>& chain,
                          const std::vector<Certificate>& authorities) {
  const auto trusted = StackOf(authorities);
  const auto untrusted = StackOf(chain);
  const auto context = Own(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  if (chain.empty() || context == nullptr ||
      X509_STORE_CTX_init(context.get(), nullptr, chain.front().get(), untrusted.get()) != 1 ||
      X509_STORE_CTX_set_default(context.get(), "ssl_client") != 1) {
    return BadArgument("it cannot be read");
  }
  X509_STORE_CTX_set0_trusted_stack(context.get(), trusted.get());
  const bool verified = X509_verify_cert(context.get()) == 1;
  ERR_clear_error();
  if (verified) return absl::OkStatus();
  return BadArgument(X509_verify_cert_error_string(X509_STORE_CTX_get_error(context.get())));
}

Key MakeKey() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  Require(key != nullptr);
  return key;
}

Certificate MakeAuthority(const Key& key) {
  // Authorities are looked up by name, so two labs' must differ.
  return Issue({nullptr, key}, key, Cat("Farcall authority ", absl::Hex(RandomSerial())),
               {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                {NID_key_usage, "critical,keyCertSign"}});
}

Certificate IssueToServer(const Signer& authority, const Key& key,
                          const std::vector<std::string>& hosts) {
  const auto add_name = [](std::string* out, const std::string& host) {
    in6_addr number = {};
    const bool is_number = inet_pton(AF_INET, host.c_str(), &number) == 1 ||
                           inet_pton(AF_INET6, host.c_str(), &number) == 1;
    *out += Cat(is_number ? "IP:" : "DNS:", host);
  };
  Extensions extensions = ForEndpoint("serverAuth");
  extensions.emplace_back(NID_subject_alt_name, absl::StrJoin(hosts, ",", add_name));
  return Issue(authority, key, "Farcall server", std::move(extensions));
}

Certificate IssueToClient(const Signer& authority, const Key& key, const std::string& name) {
  return Issue(authority, key, name, ForEndpoint("clientAuth"));
}

}  // namespace farcall::credentials
