"""The files that a report is about, and the earlier file that each is compared with."""
