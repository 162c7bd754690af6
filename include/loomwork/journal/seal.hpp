// The wrapping of each log entry and each value in the map: a format version, and zstd frames with checksums.
// Only a long log entry has more than one frame.
#pragma once

#include <zstd.h>

#include <loomwork/journal/layout.hpp>
#include <loomwork/support/text.hpp>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace loomwork::detail::journal {

/// Threads: use from one at a time.
class Sealer {
 public:
  [[nodiscard]] std::string operator()(std::string_view bytes) {
    // Building a Huffman table costs more than all the rest of a small frame, and a negative level builds none.
    constexpr std::size_t worth_a_table = 8192;
    if (!context_) context_.reset(ZSTD_createCCtx());
    if (!context_) throw std::bad_alloc{};
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, bytes.size() < worth_a_table ? -1 : 1);
    // Records repeat at short distances, and a table that stays in the cache finds them a fifth sooner.
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_hashLog, bytes.size() > kept_room / 2 ? 0 : 11);
    std::string large;
    std::string& room = bytes.size() > kept_room ? large : room_;
    room.resize(std::max(room.size(), 1 + ZSTD_compressBound(bytes.size())));
    room.front() = static_cast<char>(format_version);
    const std::size_t size = ZSTD_compress2(context_.get(), &room[1], room.size() - 1, bytes.data(), bytes.size());
    if (ZSTD_isError(size) != 0) throw std::bad_alloc{};  // With room for the worst case, nothing else can fail.
    return room.substr(0, 1 + size);
  }

 private:
  static constexpr std::size_t kept_room = std::size_t{2} << 20U;

  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{nullptr, &ZSTD_freeCCtx};
  std::string room_;
};

/// Threads: use from any.
class Unsealer : Pinned {
 public:
  /// Throws StoreDamaged with the bare cause; the caller knows what was being read.
  [[nodiscard]] std::string operator()(std::string_view sealed) {
    constexpr std::size_t best_ratio = std::size_t{1} << 16U;  // Of zstd, rounded up: a larger size is a damaged one.
    if (sealed.empty() || sealed.front() != static_cast<char>(format_version))
      throw StoreDamaged{"it does not begin with a format version that this loomwork knows"};
    sealed.remove_prefix(1);
    std::size_t size = 0;
    for (std::string_view rest = sealed; !rest.empty() || rest.data() == sealed.data();) {
      const std::size_t frame = ZSTD_findFrameCompressedSize(rest.data(), rest.size());
      const auto content = ZSTD_getFrameContentSize(rest.data(), rest.size());
      size += content;
      if (ZSTD_isError(frame) != 0 || content > frame * best_ratio || size > largest)
        throw StoreDamaged{"its zstd frame is not valid"};
      rest.remove_prefix(frame);
    }
    std::string bytes(size, '\0');
    Context context = take_context();
    const std::size_t done = ZSTD_decompressDCtx(context.get(), bytes.data(), size, sealed.data(), sealed.size());
    if (ZSTD_isError(done) != 0) throw StoreDamaged{concat({"zstd says: ", ZSTD_getErrorName(done)})};
    const std::lock_guard lock{mutex_};
    spare_.push_back(std::move(context));
    return bytes;
  }

 private:
  using Context = std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)>;
  static constexpr std::size_t largest = std::size_t{4} << 30U;

  Context take_context() {
    const std::lock_guard lock{mutex_};
    if (spare_.empty()) spare_.emplace_back(ZSTD_createDCtx(), &ZSTD_freeDCtx);
    Context context = std::move(spare_.back());
    spare_.pop_back();
    if (!context) throw std::bad_alloc{};
    return context;
  }

  std::mutex mutex_;  // Guards spare_.
  std::vector<Context> spare_;
};

/// A store as the journal reads it.
struct Source : Pinned {
  explicit Source(Store& store) : store(store) {}

  /// Throws StoreDamaged if it is not there.
  [[nodiscard]] std::string read(const std::string& key, std::string_view what) {
    const std::optional<std::string> sealed = store.get(home_shard, key);
    if (!sealed) throw StoreDamaged{concat({what, " is missing"})};
    return unseal(*sealed);
  }

  /// Runs `read`, and says in what it throws which thing is damaged. `what()` names that.
  template <class What, class Read>
  // NOLINTNEXTLINE(modernize-use-nodiscard): `read` may return nothing
  decltype(auto) naming(const What& what, const Read& read) const {
    const auto damaged = [&](const std::exception& cause) {
      return StoreDamaged{concat({what(), " in ", store.name(), " is damaged: ", cause.what()})};
    };
    try {
      return read();
    } catch (const StoreDamaged& cause) {
      throw damaged(cause);
    } catch (const CodecError& cause) {
      throw damaged(cause);
    } catch (const std::logic_error& cause) {  // A number out of range, or a fact that the machine cannot take.
      throw damaged(cause);
    }
  }

  Store& store;
  Unsealer unseal;
};

}  // namespace loomwork::detail::journal
