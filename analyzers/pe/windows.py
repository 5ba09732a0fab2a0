"""Tell the libraries that come with Windows from those that a program must bring."""

from analyzers.pe.tables import is_api_set

# Visual C++'s runtime (vcruntime140, msvcp140) is installed apart, so it is not among them.
_NAMES = """
    activeds advapi32 advpack amsi authz avicap32 avifil32 avrt bcrypt bcryptprimitives
    bluetoothapis bthprops cabinet cfgmgr32 combase comctl32 comdlg32 coremessaging credui crypt32
    cryptbase cryptnet cryptsp cryptui d2d1 d3d10 d3d10_1 d3d11 d3d12 d3d8 d3d9 d3dcompiler_47
    dbgcore dbgeng dbghelp dcomp ddraw dhcpcsvc dhcpcsvc6 dinput dinput8 dnsapi dsound dwmapi dwrite
    dxcore dxgi dxva2 esent evr fontsub fwpuclnt gdi32 gdiplus glu32 hal hid httpapi icu icuin icuuc
    imagehlp imm32 iphlpapi kernel32 kernelbase ksuser ktmw32 mf mfplat mfplay mfreadwrite mmdevapi
    mpr msacm32 mscms mscoree msi msimg32 msvcp_win msvcrt msvfw32 mswsock ncrypt ndis netapi32
    newdev normaliz ntdll ntdsapi ntoskrnl odbc32 ole32 oleacc oleaut32 oledlg opengl32 pdh powrprof
    propsys psapi rasapi32 rpcrt4 rstrtmgr sechost secur32 sensapi setupapi shcore shell32 shfolder
    shlwapi sspicli tbs tdh ucrtbase uiautomationcore urlmon user32 userenv usp10 uxtheme version
    virtdisk websocket wer wevtapi win32u windowscodecs winhttp wininet winmm winscard winspool
    wintrust winusb wlanapi wldap32 ws2_32 wsock32 wtsapi32 xaudio2_8 xaudio2_9 xinput1_4
    xinput9_1_0 xmllite
"""
_OWN = frozenset(_NAMES.split())


def is_system(library: str) -> bool:
    return is_api_set(library) or library.lower().rsplit(".", 1)[0] in _OWN
