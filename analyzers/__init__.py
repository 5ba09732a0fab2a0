"""Bytes in, Report out.

Other packages call `client`, and get the records of `report` and `inspection`. The client asks a
`worker` process, in which `formats` makes a Report, `views` a deeper view, and `needs` an
Inspection. Each of the three hands the file to the folder of its format, which has:

    tables    the format's own structures, as records
    report    the Report: its kind, its libraries, and a row for each section
    symbols   which symbol owns which bytes, for the deeper views
    links     what it takes from other files and offers them, as lief reads it
    needs     what it takes to run, and its protections
    advice    how it could shrink

What the formats share is in `reading`, `symbols`, `advice` and `go`. Above the formats are:

    debug       the separate files that hold a binary's names
    references  who refers to whom in a linked file
    owners      who owns each byte, by its symbols and debug files
    why         what pulls a part in, and what would go with it
    folder      whether an output needs the folder that it was built in
"""
