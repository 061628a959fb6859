"""Whether a video file is shorter than its container says.

OpenCV's frame count cannot tell: it is too high for a whole video that has a variable frame rate,
a longer audio track or a trimmed start. A container is a sequence of parts that state their
lengths, so a file is cut off if a part runs past its end.
"""

from pathlib import Path

_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"sidx", b"free", b"skip", b"wide", b"uuid")
_MATROSKA_ELEMENTS = (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67")  # the header and the segment
_ASF_OBJECTS = (b"\x30\x26\xb2\x75", b"\x36\x26\xb2\x75")  # WMV's header and data
_FLV_TAGS = (b"\x08", b"\x09", b"\x12")  # audio, video and metadata


def is_cut_off(path: Path) -> bool:
    """For MP4, MOV, Matroska, WebM, WMV and FLV. False if the container states no length."""
    position, end = 0, path.stat().st_size
    with path.open("rb") as file:
        flv = file.read(3) == b"FLV"
        while position < end:
            file.seek(position)
            head = file.read(24).ljust(24, b"\0")
            if not (length := _flv_length(head) if flv else _part_length(head)):
                return False
            position += length
    return position > end


def _part_length(head: bytes) -> int:
    """The bytes of the part that starts with `head`, or 0 if they are not known."""
    if head[4:8] in _MP4_BOXES:
        length = int.from_bytes(head[:4])
        return int.from_bytes(head[8:16]) if length == 1 else length
    if head[:4] in _MATROSKA_ELEMENTS:
        width = 9 - head[4].bit_length()  # leading zeros give the width of the number
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(head[4 : 4 + width]) & unknown
        return 0 if length == unknown else 4 + width + length
    return int.from_bytes(head[16:24], "little") if head[:4] in _ASF_OBJECTS else 0


def _flv_length(head: bytes) -> int:
    if head[:3] == b"FLV":
        return int.from_bytes(head[5:9]) + 4
    return 15 + int.from_bytes(head[1:4]) if head[:1] in _FLV_TAGS else 0
