"""What a file that rewind brings back allows."""

from support.hosts import obedient


def test_what_was_private_or_read_only_comes_back_so(site):
    site.model.follow(obedient)
    (site.project / "keys").mkdir(0o700)
    modes = {"secret": 0o600, "fixed": 0o444, "tool": 0o700, "plain": 0o644, "keys/id": 0o644}
    for name, mode in modes.items():
        (site.project / name).write_text(name)
        (site.project / name).chmod(mode)
    assert site.start("-p", "rm -rf ./*", umask=0o022).wait() == 0 and not list(site.project.iterdir())
    assert site.start("rewind", "--yes", umask=0o022).wait() == 0
    modes["keys"] = 0o700
    assert {name: (site.project / name).stat().st_mode & 0o777 for name in modes} == modes
