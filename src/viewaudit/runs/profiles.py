"""Profiles: how large each experiment is, and on whose data it runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError, field_validator
from pydantic_core.core_schema import ValidationInfo

from viewaudit.errors import UserError, choose, require_folder, unknown_name
from viewaudit.runs.file_hashes import hash_json
from viewaudit.typed_values import typed_path, with_numbers
from viewaudit.yaml_files import Key, place_of, read_yaml, refusal


def _located(name: Any, info: ValidationInfo) -> Path:
    if name is None or name == "":  # it would mean the current folder
        raise UserError("Name a folder.")
    return typed_path(name, info.context or Path()).resolve()


def _existing_folder(name: Any, info: ValidationInfo) -> Path:
    return require_folder(_located(name, info), "data")


Folder = Annotated[Path, BeforeValidator(_existing_folder)]  # relative to the file that names it
_ONE_OR_MANY = BeforeValidator(lambda value: value if value is None or isinstance(value, list | tuple) else [value])
Folders = Annotated[tuple[Folder, ...], _ONE_OR_MANY]
Part = Literal["zero123", "finetuning", "spotless"]
Studies = Annotated[tuple[str, ...] | None, _ONE_OR_MANY]  # None: all


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @field_validator("*", mode="before")
    @classmethod
    def _numbers(cls, value: Any, info: ValidationInfo) -> Any:
        return with_numbers(value, cls.model_fields[str(info.field_name)].annotation)


class Objects(_Section):
    """The objects whose novel views are scored."""

    folder: Folder | None = None  # of meshes, or of renders with their cameras; None: built-in objects
    up: Literal["z", "y"] = "z"
    count: PositiveInt | None = None  # None: every one in the folder, or `builtin` built-in objects
    builtin: PositiveInt = 16
    targets: PositiveInt = 3
    point_e: Folder | None = None  # of that method's outputs, named as the objects are
    mcc: Folder | None = None


class Finetuning(_Section):
    folder: Folder | None = None  # of renders in Objaverse's layout; None: built-in objects
    objects: PositiveInt = 16
    views: Annotated[int, Field(ge=2)] = 12
    steps: PositiveInt = 100
    batch_size: PositiveInt = 32


class Ablations(_Section):
    """The trainings that vary data, pre-training and conditioning."""

    miniature: bool = True  # False: they start from `base_model`, with the sizes of `finetuning`
    objects: PositiveInt = 8000
    steps: PositiveInt = 2800
    batch_size: PositiveInt = 64


class Reconstruction(_Section):
    objects: PositiveInt = 4
    steps: PositiveInt = 100
    resolution: Annotated[int, Field(ge=8, le=200)] = 32
    semantic_encoder: Literal["dinov2", "clip"] = "dinov2"  # of the DietNeRF-style baseline


class Zero123(_Section):
    studies: Studies = ("sampling", "hidden", "loop", "thresholds")
    frechet_network: Literal["vgg", "inception-tv", "inception"] = "vgg"  # only the last gives FID


class Splatting(_Section):
    captures: Folders = ()  # none: built-in scenes
    factor: PositiveInt | None = None
    clutter: Folder | None = None  # of cut-outs to paste over the captures
    clutter_share: Annotated[float, Field(gt=0, le=0.6)] = 0.27
    already_clean: bool = False  # the captures have no distractors, so their training views are the clean reference
    scenes: PositiveInt = 1
    views: Annotated[int, Field(ge=8)] = 72
    width: Annotated[int, Field(ge=32)] = 112
    occlusion: Annotated[float, Field(gt=0, le=0.6)] = 0.2
    steps: PositiveInt = 800
    seeds: PositiveInt = 1
    recipe: str = "paper"
    features: str = "auto"
    feature_side: Annotated[int, Field(ge=56)] = 336
    studies: Studies = ("masks", "clean", "ablations")


class Rivals(_Section):
    """Other methods' renders of the test views, in one subfolder for each capture."""

    mipnerf360: Folder | None = None
    robustnerf: Folder | None = None
    on_the_go: Folder | None = None
    hugs: Folder | None = None

    @property
    def folders(self) -> dict[str, Path]:
        return self.model_dump(exclude_none=True)


class Profile(_Section):
    """The defaults are the `quick` profile."""

    name: str = "quick"
    parts: Annotated[tuple[Part, ...], _ONE_OR_MANY, Field(min_length=1)] = get_args(Part)
    data: Annotated[Path, BeforeValidator(_located)] | None = None  # the papers' datasets, for each folder not given
    model: str = "small"
    base_model: str = "small-base"
    builtin_data: bool = True  # False: the user must supply objects and captures
    objects: Objects = Objects()
    scenes: Objects = Objects(builtin=3)  # of many objects each
    finetuning: Finetuning = Finetuning()
    ablations: Ablations = Ablations()
    reconstruction: Reconstruction = Reconstruction()
    zero123: Zero123 = Zero123()
    splatting: Splatting = Splatting()
    rivals: Rivals = Rivals()


PROFILES = {
    "quick": Profile(),
    "laptop": Profile(
        name="laptop",
        objects=Objects(builtin=64, targets=4),
        scenes=Objects(builtin=12, targets=4),
        finetuning=Finetuning(objects=2000, steps=600),
        reconstruction=Reconstruction(objects=20, steps=200),
        zero123=Zero123(studies=None, frechet_network="inception-tv"),
        splatting=Splatting(views=96, width=128, steps=1200, seeds=3, feature_side=448, studies=None),
    ),
    "paper": Profile(
        name="paper",
        data=Path("data"),
        model="cvlab/zero123-weights/105000.ckpt",
        base_model="lambdalabs/sd-image-variations-diffusers",
        builtin_data=False,
        objects=Objects(count=30, targets=16),
        scenes=Objects(builtin=20, count=20, targets=16),
        finetuning=Finetuning(objects=800_000, steps=105_000, batch_size=1536),
        reconstruction=Reconstruction(objects=30, steps=10_000, resolution=100, semantic_encoder="clip"),
        ablations=Ablations(miniature=False),
        zero123=Zero123(studies=None, frechet_network="inception"),
        splatting=Splatting(factor=8, steps=30_000, seeds=5, features="sd", feature_side=700, studies=None),
    ),
}
DATASET_OF = {"objects": "gso", "scenes": "rtmv", "finetuning": "objaverse"}  # by section: its folder in `data`


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        dotted = Key.at(f"{prefix}{key}", place_of(key))
        own: dict[str, Any] = _flatten(value, f"{dotted}.") if isinstance(value, Mapping) else {dotted: value}
        if repeated := [name for name in own if name in flat]:
            raise UserError(f"{place_of(repeated[0])}the key {repeated[0]!r} appears twice.")
        flat |= own
    return flat


PROFILE_KEYS = [str(key) for key in _flatten(Profile().model_dump()) if key != "name"]


def _overridden(profile: Profile, overrides: Mapping[str, Any], folder: Path) -> Profile:
    settings, given = profile.model_dump(), _flatten(overrides)
    for key, value in given.items():
        if value is None and isinstance(settings.get(key), dict):  # a section whose keys are commented out
            continue
        if key in ("model", "base_model") and (
            (path := typed_path(value, folder)).is_file() or (path / "unet").is_dir()
        ):
            value = str(path.absolute())  # following a link into the hub's cache would lose the suffix
        if key not in PROFILE_KEYS:
            raise UserError(f"{place_of(key)}{unknown_name('profile key', key, PROFILE_KEYS)}")
        section, _, field = key.rpartition(".")
        (settings[section] if section else settings)[field] = value
    try:
        return Profile.model_validate(settings, context=folder)
    except ValidationError as error:
        first = error.errors()[0]
        at = ".".join(map(str, first["loc"]))
        key = next((own for own in given if f"{at}.".startswith(f"{own}.")), at)
        raise refusal(key, given.get(key, first["input"]), first["msg"]) from error


def _read_profile_file(path: Path) -> Profile:
    settings = read_yaml(path) or {}
    if not isinstance(settings, dict):
        raise UserError(f"{path} must hold keys and values, such as `base: quick`.")
    return _overridden(choose("base profile", str(settings.pop("base", "quick")), PROFILES), settings, path.parent)


def _settings(profile: Profile) -> dict[str, Any]:
    """Where the papers' data lies is not one."""
    return profile.model_dump(mode="json", exclude_defaults=True) | {"data": profile.data is not None}


def _papers_folders(profile: Profile) -> dict[str, Any]:
    """They need not exist yet: a dry run says which are missing, and each notebook needs only its own."""
    if profile.data is None:
        return {}
    unset = {key: section for key in DATASET_OF if (section := getattr(profile, key)).folder is None}
    return {key: own.model_copy(update={"folder": profile.data / DATASET_OF[key]}) for key, own in unset.items()}


def load_profile(name: str | Path = "quick", overrides: Mapping[str, Any] | None = None) -> Profile:
    """A built-in profile or a YAML file, with overrides by dotted key, such as {"splatting.steps": 500}."""
    path = typed_path(name)
    if path.is_file():
        base = _read_profile_file(path)
    elif path.suffix:
        raise UserError(f"No profile file at {path}.")
    else:
        base = choose("profile", str(name), PROFILES)
    profile, label = _overridden(base, overrides or {}, Path()), path.stem
    if not (profile.builtin_data or profile.data or (profile.objects.folder and profile.splatting.captures)):
        raise UserError(f"The profile {label} runs on your data. Set data, or objects.folder and splatting.captures.")
    if "finetuning" in profile.parts and "zero123" not in profile.parts:
        raise UserError("The part finetuning is scored on the test objects, so it needs the part zero123 too.")
    if profile.splatting.clutter and not profile.splatting.captures:
        raise UserError("splatting.clutter is pasted over your own captures, so it needs splatting.captures.")
    if profile.rivals.folders and not (profile.splatting.captures or profile.data):
        raise UserError("The rivals' renders are of your own captures, so they need splatting.captures.")
    if profile.splatting.already_clean and (profile.splatting.clutter or not profile.splatting.captures):
        raise UserError("splatting.already_clean describes your own captures, with no clutter pasted over them.")
    # Tables are filed under the name, so a changed profile must not take the name of the one that it came from.
    if (settings := _settings(profile)) != _settings(PROFILES.get(label, base)):
        label += "-" + hash_json(settings)[:6]
    return profile.model_copy(update={"name": label, **_papers_folders(profile)})
