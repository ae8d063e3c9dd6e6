"""The shapes and sites of a robot file, in terms that URDF and MJCF share."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from edgeelm.robot.mjcf import mjcf_spec, remove_scenery
from edgeelm.robot.urdf import invalid, numbers_in, rotation_of

_GREY = "0.6 0.6 0.6 1"
_SIZES = {"box": 3, "ellipsoid": 3, "cylinder": 2, "capsule": 2, "sphere": 1}


class BodyShape(NamedTuple):
    """One shape on one body.

    Attributes:
        body: Its number in the compiled model.
        pose: (4, 4) in that body's frame.
        kind: A key of `_SIZES`; "mesh"; "site"; or "invalid", if the file misstates the shape.
        size: Half the sides or axes; the radius, and half of any length; or a mesh's scale.
        name: A mesh's file, from the robot file's folder; a site's name; or what is invalid.
        vertices: (k, 3) those of a mesh that has no file.
        reference: (4, 4) moves a mesh's vertices before they are scaled.
    """

    body: int
    pose: np.ndarray
    kind: str
    size: np.ndarray
    name: str = ""
    colour: str = _GREY
    collides: bool = False
    vertices: np.ndarray = np.zeros((0, 3))
    reference: np.ndarray = np.eye(4)


def pose_of(position: Any, turn: np.ndarray) -> np.ndarray:
    return np.block([[turn, np.reshape(position, (3, 1))], [0, 0, 0, 1.0]])


def shapes_in(root: Element, path: Path, model: Any) -> list[BodyShape]:
    """Those of the file at `path`, as `read_xml` and `open_robot` gave it. Planes are left out."""
    if root.tag == "robot":
        return list(_urdf_shapes(root, path.resolve().parent, model))
    return list(_mjcf_shapes(root, path))


def _locate(name: str, folder: Path) -> str:
    """A mesh that is not where it is said to be, as with `package://`, or on another computer.

    Ever shorter tails of its path are tried in the robot file's folder and those above.
    """
    scheme, _, rest = name.rpartition("://")
    if scheme != "package" and (folder / rest).is_file():
        return rest
    words = [word for word in rest.replace("\\", "/").split("/") if word]
    tails = (Path(*words[first:]) for first in range(len(words)))
    places = (above / tail for tail in tails for above in (folder, *folder.parents))
    found = next(filter(os.path.isfile, places), None)
    return name if found is None else os.path.relpath(found, folder)


def _urdf_size(form: Element) -> np.ndarray:
    def stated(key: str, example: str) -> np.ndarray:
        return np.array(numbers_in(form, key, example, needed=True))

    if form.tag.removeprefix("drake:") not in ("mesh", "box", "sphere", "cylinder", "capsule"):
        raise invalid(form, "this is no shape of URDF's")
    if form.tag == "mesh":
        one = len(form.get("scale", "").split()) == 1
        return np.ones(3) * numbers_in(form, "scale", "1" if one else "1 1 1")
    if form.tag == "box":
        return stated("size", "0.1 0.1 0.1") / 2
    radius = stated("radius", "0.1")
    return radius if form.tag == "sphere" else np.append(radius, stated("length", "0.1") / 2)


def _urdf_shapes(root: Element, folder: Path, model: Any) -> Iterator[BodyShape]:
    colours = {
        material.get("name"): colour.get("rgba", _GREY)
        for material in root.iter("material")
        for colour in material.findall("color")
    }
    for link in root.findall("link"):
        body = model.body(link.get("name")).id
        for part in [*link.findall("visual"), *link.findall("collision")]:
            origin = next(part.iterfind("origin"), Element("origin"))
            # Its own colour comes first: CAD exporters give every material the same name.
            material = next(part.iterfind("material"), Element("material"))
            own = next(material.iterfind("color"), Element("color"))
            colour = own.get("rgba", colours.get(material.get("name", ""), _GREY))
            for form in part.findall("geometry/*"):
                try:
                    pose = pose_of(numbers_in(origin, "xyz", "0 0 0"), rotation_of(origin))
                    kind, size = form.tag.removeprefix("drake:"), _urdf_size(form)
                    name = _locate(form.get("filename", ""), folder) if kind == "mesh" else ""
                except ValueError as error:
                    pose, kind, size, name = np.eye(4), "invalid", np.zeros(1), str(error)
                yield BodyShape(body, pose, kind, size, name, colour, part.tag == "collision")


def _placed(position: Any, quaternion: Any) -> np.ndarray:
    return pose_of(position, Rotation.from_quat(np.roll(quaternion, -1)).as_matrix())


def _mjcf_shapes(root: Element, path: Path) -> Iterator[BodyShape]:
    import mujoco

    spec, meshes = mjcf_spec(root, path), {}
    assets = {mesh.name or Path(mesh.file).stem: mesh for mesh in spec.meshes}
    colours = {material.name: material.rgba.copy() for material in spec.materials}
    for number, geom in enumerate(spec.geoms):
        geom.name, geom.rgba = f"{number}", colours.get(geom.material, geom.rgba)
        if geom.hfieldname:
            spec.delete(geom)
        elif geom.meshname:  # compiling a mesh needs its file, and moves it to its centre of mass
            meshes[geom.name] = _mesh_fields(assets.get(geom.meshname), spec.meshdir)
            geom.type, geom.size, geom.meshname = mujoco.mjtGeom.mjGEOM_SPHERE, [0.01] * 3, ""
    remove_scenery(spec)
    for asset in [*spec.meshes, *spec.hfields]:
        spec.delete(asset)
    spec.compiler.fusestatic, spec.compiler.discardvisual = False, False
    spec.compiler.balanceinertia, spec.compiler.boundmass, spec.compiler.boundinertia = True, 1, 1
    model = spec.compile()

    for geom in map(model.geom, range(model.ngeom)):
        kind = mujoco.mjtGeom(geom.type[0]).name.removeprefix("mjGEOM_").lower()
        if kind in _SIZES:
            pose, size = _placed(geom.pos, geom.quat), geom.size[: _SIZES[kind]]
            colour = " ".join(f"{x:.3g}" for x in geom.rgba)
            collides = bool(geom.contype[0] | geom.conaffinity[0])
            shape = BodyShape(int(geom.bodyid[0]), pose, kind, size, "", colour, collides)
            yield shape._replace(**meshes.get(geom.name, {}))
    for site in map(model.site, range(model.nsite)):
        if site.name:
            pose = _placed(site.pos, site.quat)
            yield BodyShape(int(site.bodyid[0]), pose, "site", np.zeros(0), site.name)


def _mesh_fields(mesh: Any, folder: str) -> dict[str, Any]:
    if mesh is None:
        return {"kind": "mesh", "size": np.ones(3)}
    return {
        "kind": "mesh",
        "size": mesh.scale.copy(),
        "name": str(Path(folder, mesh.file)) if mesh.file else "",
        "vertices": np.array(mesh.uservert).reshape(-1, 3),
        "reference": np.linalg.inv(_placed(mesh.refpos, mesh.refquat)),
    }
