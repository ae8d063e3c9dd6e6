"""The shapes and sites of a robot file, in terms that URDF and MJCF share."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from edgeelm.robot.mjcf import mjcf_spec, remove_scenery
from edgeelm.robot.twin.inertials import poses

_GREY = "0.6 0.6 0.6 1"


class BodyShape(NamedTuple):
    """One shape on one body.

    Attributes:
        body: Its number in the compiled model.
        pose: (4, 4) in that body's frame.
        kind: "box", "sphere", "cylinder", "mesh", or "site".
        size: Half the sides; the radius; the radius and half the length; or a mesh's scale.
        name: A mesh's file, from the robot file's folder, or a site's name.
    """

    body: int
    pose: np.ndarray
    kind: str
    size: np.ndarray
    name: str = ""
    colour: str = _GREY
    collides: bool = False


def pose_of(position: Any, rotation: Rotation) -> np.ndarray:
    return poses(np.array([position], float), rotation.as_matrix())[0]


def _floats(element: Element | None, key: str, default: str = "0 0 0") -> np.ndarray:
    return np.array((default if element is None else element.get(key, default)).split(), float)


def _locate(name: str, folder: Path) -> str:
    """A `package://` path is looked for in and beside the folders above the file."""
    scheme, _, rest = name.rpartition("://")
    if scheme != "package":
        return rest
    tails = rest, rest.partition("/")[2]
    places = (above / tail for tail in tails for above in (folder, *folder.parents))
    return next((os.path.relpath(place, folder) for place in places if place.is_file()), name)


def urdf_shapes(root: Element, folder: Path, model: Any) -> Iterator[BodyShape]:
    colours = {
        material.get("name"): colour.get("rgba", _GREY)
        for material in root.iter("material")
        for colour in material.findall("color")
    }
    for link in root.findall("link"):
        body = model.body(link.get("name")).id
        for part in [*link.findall("visual"), *link.findall("collision")]:
            origin, material = part.find("origin"), part.find("material")
            pose = pose_of(
                _floats(origin, "xyz"), Rotation.from_euler("xyz", _floats(origin, "rpy"))
            )
            colour = _GREY if material is None else colours.get(material.get("name"), _GREY)
            for form in part.findall("geometry/*"):
                radius, name = _floats(form, "radius", "0"), form.get("filename")
                size = {
                    "box": _floats(form, "size") / 2,
                    "sphere": radius,
                    "cylinder": np.append(radius, _floats(form, "length", "0") / 2),
                    "mesh": _floats(form, "scale", "1 1 1") * np.ones(3),
                }.get(form.tag, np.zeros(1))
                if size.all():
                    name = _locate(name, folder) if name else ""
                    yield BodyShape(
                        body, pose, form.tag, size, name, colour, part.tag == "collision"
                    )


def mjcf_shapes(root: Element, path: Path) -> Iterator[BodyShape]:
    """Capsules become cylinders with two spheres. Planes, ellipsoids and the like are left out."""
    import mujoco

    spec, meshes = mjcf_spec(root, path), {}
    files = {mesh.name or Path(mesh.file).stem: mesh for mesh in spec.meshes}
    colours = {material.name: material.rgba.copy() for material in spec.materials}
    for number, geom in enumerate(spec.geoms):
        geom.name, geom.rgba = f"{number}", colours.get(geom.material, geom.rgba)
        if geom.meshname or geom.hfieldname:
            # Compiling a mesh needs its file, and moves it to its centre of mass.
            mesh = files.get(geom.meshname) if geom.type == mujoco.mjtGeom.mjGEOM_MESH else None
            if mesh is not None and mesh.file:
                meshes[geom.name] = mesh.scale.copy(), str(Path(spec.meshdir, mesh.file))
            geom.type, geom.size = mujoco.mjtGeom.mjGEOM_ELLIPSOID, [0.01] * 3
            geom.meshname = geom.hfieldname = ""
    remove_scenery(spec)
    for asset in [*spec.meshes, *spec.hfields]:
        spec.delete(asset)
    spec.compiler.fusestatic, spec.compiler.discardvisual = False, False
    spec.compiler.balanceinertia, spec.compiler.boundmass, spec.compiler.boundinertia = True, 1, 1
    model = spec.compile()

    def pose(part: Any) -> np.ndarray:
        return pose_of(part.pos, Rotation.from_quat(np.roll(part.quat, -1)))

    for geom in map(model.geom, range(model.ngeom)):
        kind = mujoco.mjtGeom(geom.type[0]).name.removeprefix("mjGEOM_").lower()
        colour, collides = " ".join(f"{x:.3g}" for x in geom.rgba), geom.contype | geom.conaffinity
        shape = BodyShape(
            geom.bodyid[0], pose(geom), kind, geom.size, "", colour, bool(collides[0])
        )
        if geom.name in meshes:
            size, name = meshes[geom.name]
            yield shape._replace(kind="mesh", size=size, name=name)
        elif kind in ("box", "sphere", "cylinder", "capsule"):
            count = {"box": 3, "sphere": 1}.get(kind, 2)
            yield shape._replace(kind=kind.replace("capsule", "cylinder"), size=geom.size[:count])
        for end in (-1, 1) if kind == "capsule" else ():
            tip = shape.pose @ pose_of([0, 0, end * geom.size[1]], Rotation.identity())
            yield shape._replace(kind="sphere", size=geom.size[:1], pose=tip)
    for site in map(model.site, range(model.nsite)):
        if site.name:
            yield BodyShape(site.bodyid[0], pose(site), "site", np.zeros(0), site.name)
