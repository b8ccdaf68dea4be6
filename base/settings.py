"""Reads a TOML file that a person has written."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from stillyou.errors import UsageError

S = TypeVar("S", bound=msgspec.Struct)


def read_settings(path: Path, kind: type[S], advice: str) -> S:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        _check_keys(path, table, inspect.type_info(kind))
        return msgspec.convert(table, kind)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: {error}.") from None
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}. {advice}") from None


def _check_keys(path: Path, value: Any, kind: inspect.Type) -> None:
    if isinstance(kind, inspect.ListType) and isinstance(value, list):
        for item in value:
            _check_keys(path, item, kind.item_type)
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            _check_keys(path, value, member)
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.name: field.type for field in kind.fields}
        for key, item in value.items():
            if key not in fields:
                (nearest,) = difflib.get_close_matches(key.lower(), fields, 1, 0)
                raise UsageError(f'{path}: unknown key "{key}". Did you mean "{nearest}"?')
            _check_keys(path, item, fields[key])
