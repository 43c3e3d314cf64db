#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <string>
#include <vector>

#include "image/codecs/codec.h"

// libjpeg's headers need <cstdio> first, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace catamount {
namespace {

// Each scan of a progressive file is a pass over the whole image. Encoders write about ten.
constexpr int kMaxScans = 500;

// Zero bytes are valid coded data, so zero padding can be mistaken for the rest of a truncated
// file. Only this many count as data: enough for final blocks that code as zero bits.
constexpr size_t kMaxTrailingZeroBytes = 4;

constexpr std::string_view kJpegXmpSignature("http://ns.adobe.com/xap/1.0/\0", 29);

// CMYK samples are stored inverted, as Adobe's programs write them.
void CmykToRgb(Pixel& pixel) {
  uint8_t* samples = GetSamples(pixel);
  for (int c = 0; c < 3; ++c) samples[c] = (samples[c] * samples[3] + 127) / 255;
}

class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  ImageSize ReadHeader(std::span<const uint8_t> file, int64_t max_pixels) {
    CallLibjpeg([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, file.data(), file.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&jpeg_, TRUE);
    });
    const ImageSize size = {jpeg_.image_width, jpeg_.image_height};
    CheckImageSize(size, max_pixels);
    // Decode stops after the last row that it needs, so it may never read the end. The end marker
    // cannot occur inside coded data, and the search starts past any thumbnail's.
    const std::string_view rest = AsText({jpeg_.src->next_input_byte, jpeg_.src->bytes_in_buffer});
    header_bytes_ = std::ssize(file) - std::ssize(rest);
    lacks_end_marker_ = rest.rfind("\xff\xd9") == std::string_view::npos;
    if (lacks_end_marker_) {
      // Arithmetic decoding continues past the end of its data without a warning.
      Check<InputError>(jpeg_.arith_code == FALSE, kTruncatedMessage);
      jpeg_.src->bytes_in_buffer =
          std::min(rest.find_last_not_of('\0') + 1 + kMaxTrailingZeroBytes, rest.size());
    }
    return size;
  }

  Orientation GetOrientation() const {
    std::string exif;  // A block of more than 64 KiB continues in further segments.
    std::string_view xmp;
    for (auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data = AsText({marker->data, marker->data_length});
      if (data.starts_with(kExifSignature)) exif += data.substr(kExifSignature.size());
      if (data.starts_with(kJpegXmpSignature)) xmp = data;
    }
    return FindOrientation(exif, xmp);
  }

  int64_t EstimatePeakBytes() {
    int64_t bytes = int64_t{jpeg_.image_width} * jpeg_.image_height * kPixelBytes + header_bytes_;
    // With several scans, libjpeg holds every coefficient of the image.
    if (jpeg_has_multiple_scans(&jpeg_) != FALSE) {
      for (const jpeg_component_info& component : GetComponents()) {
        bytes += int64_t{sizeof(JBLOCK)} * (component.width_in_blocks + component.h_samp_factor) *
                 (component.height_in_blocks + component.v_samp_factor);
      }
    }
    return bytes;
  }

  Bitmap Decode(const Region& region) {
    if (!lacks_end_marker_) return DecodeRegion(region);
    // Only decoding every block shows that the file is complete.
    const Bitmap whole = DecodeRegion({0, 0, jpeg_.image_width, jpeg_.image_height});
    Check<InputError>(HasEveryScan(), kTruncatedMessage);
    return whole.Crop(region);
  }

 private:
  static constexpr std::string_view kTruncatedMessage = "the JPEG image is truncated";

  std::span<const jpeg_component_info> GetComponents() const {
    return {jpeg_.comp_info, static_cast<size_t>(jpeg_.num_components)};
  }

  bool HasEveryScan() const {
    return std::ranges::all_of(GetComponents(), [this](const jpeg_component_info& component) {
      // A component's first scan sets its table. coef_bits counts the low bits that are missing.
      return component.quant_table != nullptr &&
             (jpeg_.progressive_mode == FALSE ||
              std::ranges::count(jpeg_.coef_bits[component.component_index], 0) == DCTSIZE2);
    });
  }

  Bitmap DecodeRegion(const Region& region) {
    const bool is_cmyk = jpeg_.num_components == 4;
    jpeg_.out_color_space = is_cmyk ? JCS_CMYK : JCS_EXT_RGBX;
    CallLibjpeg([&] { jpeg_start_decompress(&jpeg_); });
    const int64_t left = RestrictColumns(region);

    const Bitmap rows({jpeg_.output_width, region.height});
    std::vector<JSAMPROW> pointers(region.height);
    for (int64_t y = 0; y < region.height; ++y) pointers[y] = GetBytes(rows.At(0, y));
    CallLibjpeg([&] {
      jpeg_skip_scanlines(&jpeg_, region.top);
      for (int64_t y = 0; y < region.height;) {
        y += jpeg_read_scanlines(&jpeg_, &pointers[y], region.height - y);
      }
    });
    Bitmap result = rows.Crop({region.left - left, 0, region.width, region.height});
    if (is_cmyk) result.ForEachPixel(CmykToRgb);
    return result;
  }

  // Restricts decoding to the region's columns and a margin, and returns the first decoded column.
  int64_t RestrictColumns(const Region& region) {
    // Chroma upsampling treats the ends of a cropped row as the image's edges, and so does the
    // block smoothing of an incomplete progressive file, which reads two blocks ahead. The margin
    // keeps the region's pixels identical to those of a full decode.
    const int64_t margin =
        int64_t{jpeg_.max_h_samp_factor} * (jpeg_.progressive_mode != 0 ? 24 : 4);
    auto left = static_cast<JDIMENSION>(std::max<int64_t>(region.left - margin, 0));
    auto width = static_cast<JDIMENSION>(
        std::min<int64_t>(region.left + region.width + margin, jpeg_.output_width) - left);
    CallLibjpeg([&] { jpeg_crop_scanline(&jpeg_, &left, &width); });
    return left;
  }

  // libjpeg reports errors by a longjmp to here, so `calls` must own no object with a destructor.
  template <class Calls>
  void CallLibjpeg(const Calls& calls) {
    if (setjmp(jump_) != 0) ThrowError();
    calls();
  }

  [[noreturn]] void ThrowError() {
    Check<InputError>(errors_.msg_code != JWRN_JPEG_EOF && !is_past_end_, kTruncatedMessage);
    Check<InputError>(jpeg_.input_scan_number <= kMaxScans, "the JPEG image has more than {} scans",
                      kMaxScans);
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    Fail<InputError>("cannot decode the JPEG image: {}", message.data());
  }

  static JpegReader& GetReader(j_common_ptr jpeg) {
    return *static_cast<JpegReader*>(jpeg->client_data);
  }

  [[noreturn]] static void OnError(j_common_ptr jpeg) { std::longjmp(GetReader(jpeg).jump_, 1); }

  // After these warnings libjpeg would synthesize pixels. The other warnings are harmless.
  static void OnMessage(j_common_ptr jpeg, int /*severity*/) {
    const int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF && GetReader(jpeg).lacks_end_marker_) {
      // libjpeg supplies the marker, and reports JWRN_HIT_MARKER if it needs more data.
      GetReader(jpeg).is_past_end_ = true;
    } else if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
               code == JWRN_MUST_RESYNC ||
               (code == JWRN_BOGUS_PROGRESSION && GetReader(jpeg).lacks_end_marker_)) {
      OnError(jpeg);
    }
  }

  static void OnProgress(j_common_ptr jpeg) {
    if (GetReader(jpeg).jpeg_.input_scan_number > kMaxScans) OnError(jpeg);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
  int64_t header_bytes_ = 0;
  bool lacks_end_marker_ = false;
  bool is_past_end_ = false;
};

}  // namespace

StoredImage OpenJpeg(std::span<const uint8_t> file, int64_t max_pixels) {
  const auto reader = std::make_shared<JpegReader>();
  const ImageSize size = reader->ReadHeader(file, max_pixels);
  return {.size = size,
          .orientation = reader->GetOrientation(),
          .peak_bytes = reader->EstimatePeakBytes(),
          .decode = [reader](const Region& region) { return reader->Decode(region); }};
}

}  // namespace catamount
