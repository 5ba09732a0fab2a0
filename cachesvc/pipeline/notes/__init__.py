"""What a result tells its reader: the summary, the log and the notes."""
