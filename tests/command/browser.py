import os
import shutil


def chromium_command(profile):
    """None if there is no Chromium."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    return program and [
        program,
        *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
        *["--disable-background-networking", "--disable-component-update"],
        f"--user-data-dir={profile}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
