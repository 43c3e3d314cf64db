"""BMP, TIFF, GIF, AVIF and HEIC files, 16-bit samples and orientation, against Pillow."""

import io
import struct

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, PngImagePlugin

import catamount
from support import command
from support.codec_samples import CODEC_SAMPLES, encode_codec_samples
from support.images import (
    compile_decoder,
    compile_preprocess,
    decode_with_pillow,
    encode,
    make_noise_image,
)

pillow_heif.register_heif_opener()

SIZE = (45, 31)
FORMATS = ["BMP", "TIFF", "GIF", "AVIF", "HEIF"]
# Pillow bundles other releases of these codecs, whose color conversions round differently.
MAX_ERROR = {"AVIF": 2, "HEIF": 2}


@pytest.fixture(scope="module")
def decode(tmp_path_factory):
    return compile_decoder(tmp_path_factory.mktemp("decoder"))


def make_image(mode="RGB", size=SIZE):
    image = (
        make_noise_image(size).quantize(16) if mode == "P" else make_noise_image(size).convert(mode)
    )
    if mode in ("LA", "RGBA", "CMYK"):
        return Image.merge(mode, [*image.split()[:-1], image.getchannel(0).rotate(180)])
    return image


def make_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


def make_xmp(orientation):
    return f'<x:xmpmeta><rdf:Description tiff:Orientation="{orientation}"/></x:xmpmeta>'.encode()


def encode_tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")),
        *(("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")),
        *(
            ("TIFF", "RGB", {"compression": compression, "strip_size": 1200})
            for compression in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg")
        ),
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "YCbCr", {"compression": "jpeg"}),
        ("TIFF", "RGB", {"big_tiff": True}),
        ("TIFF", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (9, 9))]}),
        ("GIF", "L", {}),
        ("GIF", "P", {"interlace": False}),
        ("GIF", "P", {"interlace": True, "transparency": 3, "comment": "x" * 600}),
        ("GIF", "RGB", {"save_all": True, "append_images": [Image.new("RGB", SIZE)]}),
        *(("AVIF", "RGB", {"subsampling": chroma}) for chroma in ("4:2:0", "4:2:2", "4:4:4")),
        ("AVIF", "RGB", {"range": "limited"}),
        ("AVIF", "L", {}),
        ("AVIF", "RGBA", {}),
        ("AVIF", "RGB", {"save_all": True, "append_images": [Image.new("RGB", SIZE)]}),
        *(("HEIF", mode, {}) for mode in ("L", "RGB", "RGBA")),
        ("HEIF", "RGB", {"chroma": 444}),
    ],
)
def test_pixels_match_pillow(decode, kind, mode, options):
    data = encode(make_image(mode), kind, **options)
    assert_allclose(decode(data), decode_with_pillow(data), rtol=0, atol=MAX_ERROR.get(kind, 0))


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "rgb", "tile": (16, 32), "byteorder": ">"},
        {"photometric": "rgb", "planarconfig": "separate", "rowsperstrip": 7},
        {"photometric": "rgb", "extrasamples": ["assocalpha"]},
        {"photometric": "miniswhite"},
    ],
)
def test_tiff_layouts(decode, options):
    mode = "RGBA" if "extrasamples" in options else "RGB"
    samples = np.asarray(make_image(mode if options["photometric"] == "rgb" else "L"))
    if "planarconfig" in options:
        samples = samples.transpose(2, 0, 1)
    data = encode_tiff(samples, **options)
    assert_array_equal(decode(data), decode_with_pillow(data))


def test_tiff_samples_without_a_known_meaning_are_rejected(decode):
    for dtype in np.float32, np.int16, np.uint32:
        with pytest.raises(catamount.InputError, match="range is unknown"):
            decode(encode_tiff(np.zeros((4, 4), dtype)))
    bands = np.zeros((4, 4, 5), np.uint8)
    with pytest.raises(catamount.InputError, match="5 samples per pixel"):
        decode(encode_tiff(bands, photometric="minisblack", planarconfig="contig"))


def make_bmp(info, pixels, tables=b""):
    offset = 14 + len(info) + len(tables)
    return struct.pack("<2sIII", b"BM", offset + len(pixels), 0, offset) + info + tables + pixels


def make_bmp_info(bits, compression=0, height=3, size=40, colors=0, masks=b""):
    fields = struct.pack("<IiiHHI12xI4x", size, 4, height, 1, bits, compression, colors)
    return (fields + masks).ljust(size, b"\0")


RANDOM_BYTES = np.random.default_rng(0).bytes(1024)
PALETTE = RANDOM_BYTES[:64]
MASKS_565 = struct.pack("<III", 0xF800, 0x7E0, 0x1F)
BMP_FILES = {
    "top-down": make_bmp(make_bmp_info(24, height=-3), RANDOM_BYTES[:36]),
    "gap": make_bmp(make_bmp_info(24, size=124), RANDOM_BYTES[:36], bytes(10)),
    "4-bit": make_bmp(make_bmp_info(4), RANDOM_BYTES[:12], PALETTE),
    "os2": make_bmp(struct.pack("<IHHHH", 12, 4, 3, 1, 4), RANDOM_BYTES[:12], PALETTE[:48]),
    "rle8": make_bmp(
        make_bmp_info(8, 1, colors=16),
        bytes.fromhex("0405 0000 0003 01020300 0109 0000 0002 0200 020f 0001"),
        PALETTE,
    ),
    "rle4": make_bmp(
        make_bmp_info(4, 2), bytes.fromhex("0412 0000 0004 3456 0000 0378 0190 0001"), PALETTE
    ),
    "16-bit": make_bmp(make_bmp_info(16), RANDOM_BYTES[:24]),
    "16-bit masks": make_bmp(make_bmp_info(16, 3), RANDOM_BYTES[:24], MASKS_565),
    "16-bit v3": make_bmp(make_bmp_info(16, 3, size=56, masks=MASKS_565), RANDOM_BYTES[:24]),
}


@pytest.mark.parametrize("name", BMP_FILES)
def test_bmp_variants_that_pillow_does_not_write(decode, name):
    # stb_image widens 5 or 6 bits by repeating them, and Pillow by truncated division.
    max_error = 1 if name.startswith("16-bit") else 0
    assert_allclose(
        decode(BMP_FILES[name]), decode_with_pillow(BMP_FILES[name]), rtol=0, atol=max_error
    )


@pytest.mark.parametrize("name", CODEC_SAMPLES)
def test_fuzz_seeds_are_small_and_valid(decode, name):
    data = encode_codec_samples()[name]
    assert len(data) < 2000
    assert decode(data).size == 16 * 12 * 3


def test_gif_frame_that_is_smaller_than_the_screen(decode):
    data = bytearray(encode(make_image("P"), "GIF", transparency=3))
    data[6:10] = struct.pack("<HH", 60, 33)
    descriptor = data.index(b"," + struct.pack("<4H", 0, 0, *SIZE))
    data[descriptor + 1 : descriptor + 5] = struct.pack("<HH", 4, 5)
    assert_array_equal(decode(data), decode_with_pillow(data))


@pytest.mark.parametrize("kind", FORMATS)
def test_truncated_file_is_an_error_and_prints_nothing(decode, kind, capfd):
    data = encode(make_image(), kind)
    capfd.readouterr()
    for size in range(32, len(data) - 8, 97):
        with pytest.raises(catamount.InputError, match=r"truncated"):
            decode(data[:size])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", FORMATS)
def test_pixel_limit_is_checked_from_the_header(decode, kind):
    data, side = encode(make_image(size=(64, 64)), kind), 16000
    if kind == "TIFF":
        for tag in 256, 257:
            data = data.replace(*(struct.pack("<HHII", tag, 4, 1, n) for n in (64, side)))
    else:
        layout = {"BMP": "<ii", "GIF": "<HH"}.get(kind, ">II")
        data = data.replace(struct.pack(layout, 64, 64), struct.pack(layout, side, side), 1)
    with pytest.raises(catamount.InputError, match="16000x16000 pixels; the limit"):
        decode(data)


def test_large_codecs_are_loaded_on_demand(artifact, tmp_path):
    make_image().save(tmp_path / "image.heic")
    script = """
        import sys, catamount
        def list_codecs():
            maps = open("/proc/self/maps").read()
            return [name for name in ("libavif", "libheif", "libtiff") if name in maps]
        model = catamount.load(sys.argv[1])
        print(list_codecs())
        model.classify(sys.argv[2])
        print(list_codecs())
    """
    assert command.run_python(script, artifact, tmp_path / "image.heic") == "[]\n['libheif']\n"


def test_unloadable_codec_fails_only_its_images(artifact, image_path, tmp_path, monkeypatch):
    make_image().save(tmp_path / "image.heic")
    (tmp_path / "libheif.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    result = command.run_process("catamount", "run", artifact, tmp_path / "image.heic", image_path)
    assert "decoding HEIC needs the package libheif1" in result.stderr
    assert "1 of 2 inputs failed" in result.stderr


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bit_grey_keeps_its_precision(decode, kind):
    samples = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    data = encode(Image.fromarray(samples), kind)
    for image in data, Image.open(io.BytesIO(data)):
        assert_array_equal(decode(image), np.dstack([samples / np.float32(257)] * 3))


def test_sixteen_bit_color_keeps_its_precision(decode):
    samples = np.random.default_rng(0).integers(0, 1 << 16, (31, 45, 3), np.uint16)
    png = cv2.imencode(".png", samples[..., ::-1])[1].tobytes()
    for data in png, encode_tiff(samples, photometric="rgb", byteorder=">", compression="zlib"):
        assert_array_equal(decode(data), samples / np.float32(257))


@pytest.mark.parametrize("mode", ["I;16", "RGB;16"])
def test_ten_bit_heic_keeps_its_precision(decode, mode):
    ramp = np.arange(1024, dtype=np.uint16).reshape(32, 32).repeat(2, 0).repeat(2, 1)
    samples = ramp if mode == "I;16" else np.dstack([ramp] * 3)
    file = io.BytesIO()
    pillow_heif.encode(mode, (64, 64), (samples << 6).tobytes(), file, quality=-1)
    assert_allclose(decode(file.getvalue())[..., 1], ramp / 1023 * 255, atol=0.01)


@pytest.mark.parametrize("size", [(90, 70), (11, 200), (7, 5)])
@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "lanczos", "opencv-linear"])
def test_sixteen_bit_resize(tmp_path, name, size):
    samples = np.random.default_rng(0).integers(1000, 3000, size[::-1], np.uint16)
    if name == "opencv-linear":
        expected = cv2.resize(samples, (24, 20))
    else:
        mode = "I" if name == "nearest" else "I;16"  # Only for "I" does it round as for "RGB".
        image = Image.fromarray(samples).convert(mode)
        expected = np.asarray(image.resize((24, 20), Image.Resampling[name.upper()]))
    options = {"preset": "raw", "channels": "grey", "interpolation": name, "resize": "20x24"}
    preprocess = compile_preprocess(tmp_path, (1, 1, 16, 16), **options)
    actual = preprocess(encode(Image.fromarray(samples))).array[0, 0]
    assert_allclose(actual * 257, expected[2:18, 4:20], rtol=0, atol=1.01)


def make_png_text(add, key, value, **options):
    info = PngImagePlugin.PngInfo()
    getattr(info, add)(key, value, **options)
    return {"pnginfo": info}


def make_raw_profile(tag):
    return f"\nexif\n{len(make_exif(tag)):8}\n{make_exif(tag).hex(chr(10), -16)}\n"


def make_large_exif(tag):
    """Its directory follows 70,000 bytes of other data."""
    header = b"Exif\0\0II*\0" + struct.pack("<I", 70_008) + bytes(70_000)
    return header + struct.pack("<HHHIII", 1, ExifTags.Base.Orientation, 3, 1, tag, 0)


def encode_with_large_exif(image, tag):
    exif, jpeg = make_large_exif(tag)[6:], encode(image, "JPEG")
    parts = (b"Exif\0\0" + exif[start : start + 60_000] for start in (0, 60_000))
    segments = b"".join(b"\xff\xe1" + struct.pack(">H", len(part) + 2) + part for part in parts)
    return jpeg[:2] + segments + jpeg[2:]


XMP_KEY, PROFILE_KEY = "XML:com.adobe.xmp", "Raw profile type exif"
ORIENTED_ENCODERS = {
    "jpeg xmp": lambda image, tag: encode(image, "JPEG", xmp=make_xmp(tag)),
    "jpeg xmp element": lambda image, tag: encode(image, "JPEG", xmp=b"<tiff:Orientation>%d" % tag),
    "jpeg exif over xmp": lambda image, tag: encode(
        image, "JPEG", exif=make_exif(tag), xmp=make_xmp(3)
    ),
    "jpeg large exif": encode_with_large_exif,
    "png large exif": lambda image, tag: encode(image, exif=make_large_exif(tag)),
    "png xmp": lambda image, tag: encode(
        image, **make_png_text("add_itxt", XMP_KEY, make_xmp(tag))
    ),
    "png compressed xmp": lambda image, tag: encode(
        image, **make_png_text("add_itxt", XMP_KEY, make_xmp(tag), lang="en", zip=True)
    ),
    "png raw profile": lambda image, tag: encode(
        image, **make_png_text("add_text", PROFILE_KEY, make_raw_profile(tag))
    ),
    "png compressed raw profile": lambda image, tag: encode(
        image, **make_png_text("add_text", PROFILE_KEY, make_raw_profile(tag), zip=True)
    ),
    "webp xmp": lambda image, tag: encode(image, "WEBP", xmp=make_xmp(tag)),
    "webp large exif": lambda image, tag: encode(image, "WEBP", exif=make_large_exif(tag)),
    "tiff": lambda image, tag: encode(image, "TIFF", exif=make_exif(tag)),
    "tiff palette": lambda image, tag: encode(
        image.quantize(16), "TIFF", exif=make_exif(tag), compression="tiff_lzw"
    ),
    "avif": lambda image, tag: encode(image, "AVIF", exif=make_exif(tag), speed=10),
    "heif": lambda image, tag: encode(image, "HEIF", exif=make_exif(tag)),
}


@pytest.mark.parametrize("name", ORIENTED_ENCODERS)
def test_orientation_matches_pillow_for_path_bytes_and_image(decode, tmp_path, name):
    path, max_error = tmp_path / "image", MAX_ERROR.get(name.upper(), 0)
    for tag in range(1, 9):
        data = ORIENTED_ENCODERS[name](make_image(size=(80, 64)), tag)
        path.write_bytes(data)
        expected = decode_with_pillow(data)
        assert expected.size == ((80, 64) if tag < 5 else (64, 80))
        for image in path, data, Image.open(io.BytesIO(data)):
            assert_allclose(decode(image), expected, rtol=0, atol=max_error, err_msg=f"tag {tag}")
