"""What a process did to a path. Every access also implies a look at its kind, size and mode."""

STAT = 1  # examined, or passed on the way to another path (a link, a folder left by "..")
READ = 2  # its content was opened, run, renamed, linked or kept while it was written
LIST = 4  # a folder's names were read
TREE = 8  # a folder was renamed, on both names, so everything below it counts
WRITE = 16  # made, emptied or replaced: the old content no longer counts
MODIFY = 32  # changed in place: appended to, opened to write but not emptied, chmod, utime, linked
REMOVE = 64  # unlinked, or renamed away
MISSING = 128  # looked for, by a call that does not create it, while it was not there

CHANGES = TREE | WRITE | MODIFY | REMOVE
