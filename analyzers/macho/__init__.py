"""Mach-O: the programs, dylibs and objects of Apple's systems, thin or fat."""
