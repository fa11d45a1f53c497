"""`python -m dev.conda PREFIX RUNTIME_PREFIX SPEC...` installs conda-forge packages without conda."""

import asyncio
import os
import sys

import rattler

from dev import CACHE


async def install_packages(prefix: str, runtime_prefix: str, *specs: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=CACHE / "conda" / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=CACHE / "conda" / "packages",
        alternative_target_prefix=runtime_prefix,
        execute_link_scripts=False,
        show_progress=False,
    )


if __name__ == "__main__":
    asyncio.run(install_packages(*sys.argv[1:]))
    # Rattler's threads cannot be joined, and crash the process if they run during interpreter shutdown.
    os._exit(0)
