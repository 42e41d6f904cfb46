"""Reading a TOML matrix."""

from pathlib import Path
from typing import Any

from fabdiff.base import paths
from fabdiff.base.errors import UsageError, choose, located
from fabdiff.base.paths import expanded
from fabdiff.base.textfiles import parse_toml, read_text
from fabdiff.model.catalogue import AXES
from fabdiff.model.settings import SETTINGS, Setting, Settings
from fabdiff.model.toml_values import toml_text, toml_texts

_QUOTING_FIX = 'Words and units need straight quotes: size = ["64k"].'


CONFIG_KEYS = [name for name, setting in SETTINGS.items() if setting.is_in_configs]


def _field(setting: Setting, value: object) -> object:
    if setting.from_toml:
        return setting.from_toml(value)
    assert setting.parse
    return setting.parse(toml_texts(value) if setting.repeats else toml_text(value))


def find_config(name: str) -> Path:
    """Find a config by its path, or by the name of one that comes with fabdiff."""
    bundled = {path.stem: path for path in sorted(paths.bundled("configs").glob("*.toml"))}
    stem = name.lower().removeprefix("configs/").removesuffix(".toml")
    if stem in bundled and not Path(name).is_file():
        return bundled[stem]
    if not Path(name).exists():
        raise UsageError(
            f"{name}: No such file, and no such bundled config. Those are: {', '.join(bundled)}."
        )
    return Path(name)


def read_config(path: Path) -> dict[str, Any]:
    """Return the fields of Settings that a config gives."""
    fields: dict[str, Any] = {}
    with located(path):
        for key, value in parse_toml(read_text(path), _QUOTING_FIX).items():
            if key.lower() in AXES and key.lower() not in CONFIG_KEYS:
                raise UsageError(f'"{key}" is an axis. Move it under [axes].')
            name = choose("key", key, CONFIG_KEYS)
            if name in fields:
                raise UsageError(f"{name} is given twice, spelled two ways. Keep one.")
            with located(name):
                fields[name] = _field(SETTINGS[name], value)
        if not fields.get("programs"):
            Settings.of(fields)  # It refuses unknown metrics.
    if "hints" in fields:
        fields["hints"] = str(path.parent / expanded(fields["hints"]))
    return fields | ({"config_file": str(path)} if "versions" in fields else {})


def load_config(path: Path) -> Settings:
    return Settings.of(read_config(path))
