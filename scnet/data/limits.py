"""The most that a dataset may hold. Each limit lies above what real datasets need."""

IMAGE_PIXELS = 160_000_000
IMAGE_BYTES = 1 << 30
BOXES_PER_IMAGE = 20_000
LABEL_FILE_BYTES = 32 << 20  # the labels of one image, or a list of classes
INDEX_FILE_BYTES = 4 << 30  # a file that describes a whole split
FOLDER_DEPTH = 32

ARCHIVE_NESTING = 3
ARCHIVE_MEMBERS = 5_000_000
ARCHIVE_EXPANSION = 100  # unpacked bytes for each byte of archive ...
ARCHIVE_ALLOWANCE = 256 << 20  # ... once more than this has been unpacked

LOSS_SHARE = 0.05  # of the objects or images, which may be left out before that is an error
BACKGROUND_SHARE = 0.1  # of a split's images, which may lack a label file and count as background
STRAY_FAULTS = 5  # so few are within either share, unless they are most of a small dataset
