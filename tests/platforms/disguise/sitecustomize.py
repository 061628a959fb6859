"""Takes from Linux what macOS or Windows lacks, in every process that has this folder on its path.

`DISGUISE` is "macos" or "windows". What libraries need on Linux is taken from scnet's code only.
"""

import builtins
import multiprocessing
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path

LINUX_CALLS = ("sched_", "posix_fa", "memfd_", "eventfd", "pidfd_", "timerfd_", "copy_file_range")
LINUX_CALLS += ("splice", "pipe2", "fdatasync", "getrandom", "O_TMPFILE", "O_PATH", "O_NOATIME")
UNIX_MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}
UNIX_CALLS = ("fork", "register_at_fork", "killpg", "getpg", "setsid", "getuid", "geteuid", "nice")
UNIX_CALLS += ("statvfs", "sysconf", "uname", "pread", "pwrite", "getloadavg", "mkfifo", "chown")
UNIX_CALLS += ("O_NONBLOCK", "O_DIRECTORY", "O_NOFOLLOW", "SIGKILL", "SIGHUP", "SIGPIPE", "SIGALRM")
UNIX_CALLS += ("SIGUSR", "SIGQUIT", "alarm", "setitimer", "MAP_", "MADV_", "PROT_")
OWN_MAPS = "//proc/self/maps"  # spelled so that `hide_proc` lets it through


def is_ours(module):
    return module.partition(".")[0] in ("scnet", "pipeline")


def called_by_us():
    """Whether the nearest caller outside the standard library is scnet."""
    frame = sys._getframe()
    while frame := frame.f_back:
        module = frame.f_globals.get("__name__") or ""
        if module != __name__ and module.partition(".")[0] not in sys.stdlib_module_names:
            return is_ours(module)
    return False


def is_hidden(path):
    return str(path).startswith(("/proc/", "/sys/", "/dev/shm")) and called_by_us()


def hide_proc(event, arguments):
    if event == "open" and is_hidden(arguments[0]):
        raise FileNotFoundError(2, "Only Linux has this file", str(arguments[0]))


def exists(path, real=os.path.exists):
    return not is_hidden(path) and real(path)


def open_files():
    """This process's open and mapped files."""
    for entry in os.scandir("/proc/self/fd"):
        with suppress(OSError):
            yield os.readlink(entry)  # noqa: PTH115
    for line in Path(OWN_MAPS).read_bytes().splitlines():
        yield os.fsdecode(line.split(maxsplit=5)[-1])


def windows_file_rules(event, arguments):
    """An open file cannot be moved or deleted, nor can its folder. Symlinks need a privilege."""
    if event == "os.symlink" and called_by_us():
        raise PermissionError(1, "A required privilege is not held", str(arguments[1]))
    if event in ("os.rename", "os.remove", "shutil.rmtree") and called_by_us():
        for path in map(os.path.realpath, arguments[: 2 if event == "os.rename" else 1]):
            if held := [file for file in open_files() if f"{file}/".startswith(f"{path}/")]:
                raise PermissionError(13, "The file is in use", held[0])


def rename(source, target, real=os.rename, **options):
    if os.path.lexists(target) and called_by_us():
        raise FileExistsError(17, "Only os.replace replaces a file", str(target))
    real(source, target, **options)


class Without:
    """A module, less some of its names."""

    def __init__(self, module, **changes):
        vars(self).update(changes, module=module)

    def __getattr__(self, name):
        if name.startswith(UNIX_CALLS):
            raise AttributeError(f"Windows has no {self.module.__name__}.{name}")
        return getattr(self.module, name)


def windows_import(name, globals=None, locals=None, fromlist=(), level=0, real=__import__):
    if not is_ours((globals or {}).get("__name__", "")):
        return real(name, globals, locals, fromlist, level)
    if name in UNIX_MODULES:
        raise ModuleNotFoundError(f"Windows has no module {name}", name=name)
    module = real(name, globals, locals, fromlist, level)
    if name in ("os", "signal", "mmap"):
        return Without(module)
    return Without(module, platform="win32") if name == "sys" else module


for name in [name for name in vars(os) if name.startswith(LINUX_CALLS)]:
    delattr(os, name)
    if name in os.__all__:
        os.__all__.remove(name)
os.process_cpu_count = os.cpu_count  # as Python defines it where there is no affinity
multiprocessing.set_start_method("spawn")
sys.addaudithook(hide_proc)
os.path.exists = exists

if os.environ["DISGUISE"] == "windows":
    contexts = multiprocessing.context._concrete_contexts
    del contexts["fork"], contexts["forkserver"]
    multiprocessing.get_all_start_methods = lambda: ["spawn"]
    builtins.__import__, os.rename = windows_import, rename
    sys.addaudithook(windows_file_rules)
    # Its default encoding is not UTF-8. PYTHONWARNDEFAULTENCODING turns these warnings on.
    warnings.simplefilter("ignore", EncodingWarning)
    warnings.filterwarnings("error", category=EncodingWarning, module=r"(scnet|pipeline)\.")
