// Certificates and keys, over OpenSSL.
#ifndef FARCALL_COMMON_CREDENTIALS_X509_H_
#define FARCALL_COMMON_CREDENTIALS_X509_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <openssl/types.h>

#include "common/value/status.h"

namespace farcall::credentials {

using Certificate = std::shared_ptr<X509>;
using Key = std::shared_ptr<EVP_PKEY>;

// Empty and null if the text has none.
std::vector<Certificate> ParseCertificates(std::string_view pem);
Key ParseKey(std::string_view pem);

std::string ToPem(const Certificate& certificate);
std::string ToPem(const Key& key);

bool IsKeyOf(const Certificate& certificate, const Key& key);

// Checks that one of `authorities` vouches for `chain`'s first certificate, as a client's, today.
absl::Status VerifyClient(const std::vector<Certificate>& chain,
                          const std::vector<Certificate>& authorities);

// Whether a client that connects to `host`, a name or an IP address, would accept the certificate's
// names.
bool NamesHost(const Certificate& certificate, const std::string& host);

struct Signer {
  Certificate certificate;
  Key key;
};

// Each of these throws a farcall::Error. Keys are P-256, and certificates last ten years.
Key MakeKey();
Certificate MakeAuthority(const Key& key);
Certificate IssueToServer(const Signer& authority, const Key& key,
                          const std::vector<std::string>& hosts);
Certificate IssueToClient(const Signer& authority, const Key& key, const std::string& name);

}  // namespace farcall::credentials

#endif  // FARCALL_COMMON_CREDENTIALS_X509_H_
