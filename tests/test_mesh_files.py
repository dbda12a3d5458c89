"""Meshes as modelling programs save them, and the limits on their size."""

import json
import socket
import struct
import sys
import zipfile

import numpy as np
import pytest
import trimesh
from capped_python import printed_under_cap
from PIL import Image

from viewaudit.data import shape_limits
from viewaudit.data.mesh_files import read_mesh
from viewaudit.data.point_clouds import read_shape
from viewaudit.errors import UserError
from viewaudit.zero123.field import VoxelField

OBJ = """mtllib my mesh.mtl
v 0 0 0
v 1 0 0
v 0 1 0
vt 0.1 0.1
vt 0.4 0.1
vt 0.1 0.4
usemtl Material #25
f 1/1 2/2 3/3
v 0 0 1
v 1 0 1
v 0 1 1
usemtl plain
f 4/1 5/2 6/3
"""
MTL = "newmtl Material #25\nmap_Kd maps/my skin.png\nnewmtl plain\nKd 0 0 1\nnewmtl unused\nmap_Kd gone.png\n"
SKIN = np.array([[[255, 0, 0], [255, 0, 0]], [[0, 255, 0], [9, 9, 9]]], np.uint8)
GREEN_THEN_BLUE = [[0, 255, 0], [0, 0, 255]]


def save_obj(folder, obj=OBJ, mtl=MTL, **saving):
    (folder / "maps").mkdir(parents=True, exist_ok=True)
    Image.fromarray(SKIN).save(folder / "maps" / "my skin.png")
    Image.new("RGB", (4, 4)).save(folder / "texture.png")  # where a scan's would be
    (folder / "my mesh.mtl").write_text(mtl, **saving)
    (folder / "mesh.obj").write_text(obj, **saving)
    return folder / "mesh.obj"


def face_colours(mesh):
    """From the lowest face up."""
    faces = mesh.faces[mesh.vertices[mesh.faces, 2].mean(axis=1).argsort()]
    x, y = (mesh.vertex_uvs[faces].mean(axis=1) * mesh.texture.shape[1::-1]).astype(int).T
    return (mesh.texture[y, x] * mesh.vertex_colours[faces[:, 0]]).round().tolist()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("maps/my skin.png", r".\maps\\my skin.png"),
        ("maps/my skin.png", "Maps/My Skin.PNG"),
        ("maps/my skin.png", r'"C:\Users\José\Desktop\maps\my skin.png"'),
        ("maps/my skin.png", "/home/me/maps/my skin.png"),
        ("map_Kd ", "map_Kd -bm 0.5 -s 1 1 1 -o 0 0 -clamp on -mm 0 1 "),
        ("mtllib my mesh.mtl", "# an mtllib follows\nmtllib other.mtl .\\My Mesh.MTL"),
        ("mtllib my mesh.mtl\nv 0 0 0", "v 0 0 0 # origin\nmtllib other.mtl\nmtllib my mesh.mtl"),
        ("plain", "matériau  2"),
        ("\nv ", "\n  v\t"),
        ("f 1/1 2/2 3/3", "f -3/-3 -2/-2 -1/-1"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_an_obj_reads_the_same_however_it_was_saved(old, new, encoding, tmp_path):
    mesh = read_mesh(
        save_obj(tmp_path, OBJ.replace(old, new), MTL.replace(old, new), encoding=encoding, newline="\r\n")
    )
    assert face_colours(mesh) == GREEN_THEN_BLUE
    assert mesh.area_normals.tolist() == [[0, 0, 0.5]] * 2
    assert mesh.bounds.tolist() == [[0, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize(("option", "colour"), [("-o 0.5 0 0", [9, 9, 9]), ("-s 1 2 1 -o 0 0.2", [255, 0, 0])])
def test_a_maps_offset_and_scale_are_applied(option, colour, tmp_path):
    assert face_colours(read_mesh(save_obj(tmp_path, mtl=MTL.replace("map_Kd", f"map_Kd {option}"))))[0] == colour


def save_gltf(folder, edit=lambda header: None):
    """One triangle, which the texture makes green."""
    folder.mkdir(exist_ok=True)
    Image.fromarray(SKIN).save(folder / "my skin.png")
    (folder / "my data.bin").write_bytes(np.float32([0, 0, 0, 1, 0, 0, 0, 1, 0, *[0.2, 0.8] * 3]).tobytes())
    header = {
        "asset": {"version": "2.0"},
        "buffers": [{"uri": "my%20data.bin", "byteLength": 60}],
        "bufferViews": [{"buffer": 0, "byteLength": 60}],
        "accessors": [
            {"bufferView": 0, "byteOffset": start, "componentType": 5126, "count": 3, "type": kind}
            for start, kind in ((0, "VEC3"), (36, "VEC2"))
        ],
        "images": [{"uri": "my%20skin.png"}, {"uri": "unused normals.png"}],
        "textures": [{"source": 0}, {"source": 1}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}, "normalTexture": {"index": 1}}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "material": 0}]}],
        "nodes": [{"mesh": 0}],
    }
    edit(header)
    header["scenes"] = [{"nodes": list(range(len(header["nodes"])))}]
    (folder / "mesh.gltf").write_text(json.dumps(header), "utf-8-sig")
    return folder / "mesh.gltf"


def test_gltf_instances_are_placed_and_share_one_texture(tmp_path):
    nodes = [{"mesh": 0}, {"mesh": 0, "translation": [0, 0, 2], "scale": [-1, 1, 1]}]
    mesh = read_mesh(save_gltf(tmp_path, lambda header: header.update(nodes=nodes)))
    assert face_colours(mesh) == [[0, 255, 0]] * 2
    assert (mesh.bounds.tolist(), mesh.normals.tolist()) == ([[-1, 0, 0], [1, 1, 2]], [[0, 0, 1]] * 2)
    assert np.array_equal(mesh.texture, SKIN)


def test_gltf_colours_are_linear_and_vertex_colours_show_under_a_material(tmp_path):
    def edit(header, **attributes):
        header["materials"] = [{"pbrMetallicRoughness": {"baseColorFactor": [0.2, 0, 1, 1]}}]
        header["meshes"][0]["primitives"][0]["attributes"] |= attributes

    assert face_colours(read_mesh(save_gltf(tmp_path, edit))) == [[round(255 * 0.2 ** (1 / 2.2)), 0, 255]]
    mesh = read_mesh(save_gltf(tmp_path, lambda header: edit(header, COLOR_0=0)))
    assert np.array_equal(mesh.colours, mesh.vertices)


def test_a_gltf_colour_factor_tints_its_texture(tmp_path):
    def edit(header):
        header["materials"][0]["pbrMetallicRoughness"]["baseColorFactor"] = [1, 0.2, 1, 1]

    assert face_colours(read_mesh(save_gltf(tmp_path, edit))) == [[0, round(255 * 0.2 ** (1 / 2.2)), 0]]


def test_gltf_features_that_would_be_misread_are_refused(tmp_path):
    def moved(**transform):
        colour_map = {"index": 0, "extensions": {"KHR_texture_transform": transform}}
        materials = [{"pbrMetallicRoughness": {"baseColorTexture": colour_map}}]
        return save_gltf(tmp_path, lambda header: header.update(materials=materials))

    assert face_colours(read_mesh(moved(scale=[1.0, 1.0]))) == [[0, 255, 0]]
    assert len(read_shape(moved(scale=[2, 2])).faces) == 1
    with pytest.raises(UserError, match="KHR_texture_transform"):
        read_mesh(moved(scale=[2, 2]))
    with pytest.raises(UserError, match="sparse positions"):
        read_mesh(save_gltf(tmp_path, lambda header: header["accessors"][0].update(sparse={"count": 1})))


def test_an_older_specular_material_keeps_its_texture(tmp_path):
    older = {"KHR_materials_pbrSpecularGlossiness": {"diffuseTexture": {"index": 0}, "specularFactor": [0, 0, 0]}}
    mesh = read_mesh(save_gltf(tmp_path, lambda header: header.update(materials=[{"extensions": older}])))
    np.testing.assert_allclose(face_colours(mesh), [[0, 255, 0]], atol=3)


def test_what_a_gltf_lacks_is_named(tmp_path):
    with pytest.raises(UserError, match="compressed with Draco"):
        read_mesh(save_gltf(tmp_path, lambda header: header.update(extensionsRequired=["KHR_draco_mesh_compression"])))
    file = save_gltf(tmp_path)
    (tmp_path / "my skin.png").write_bytes(b"junk")
    with pytest.raises(UserError, match=r"A texture of .* is damaged"):
        read_mesh(file)
    (tmp_path / "my skin.png").unlink()
    assert len(read_shape(file).faces) == 1
    for name, purpose in (("my skin.png", "texture"), ("my data.bin", "geometry")):
        (tmp_path / name).unlink(missing_ok=True)
        with pytest.raises(UserError, match=f"needs {name} for its {purpose}"):
            read_mesh(file)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "0 -1.5 2\n0.5 1e-3 7\n",
        "0,-1.5,2,255,0,0\r\n0.5,0.001,7,0,0,9\r\n,,,,,\r\n",
        "0, -1.5, 2\r0.5, 0.001, 7",
        "Scan 2 of 3\n\n2\nx\ty\tz\n0\t-1,5\t2\n0,5\t1,00E-03\t7\n",
        '"x";"y";"z"\n"0";"−1,5";"2"\n;;\n0,5;0,001;7\n',
        "//X Y Z\n  0   -1,5   2\n  0,5   0,001   7\n",
    ],
)
def test_a_table_of_points_reads_the_same_however_it_was_saved(text, encoding, tmp_path):
    (tmp_path / "cloud.xyz").write_bytes(text.encode(encoding))
    assert read_shape(tmp_path / "cloud.xyz").vertices.tolist() == [[0, -1.5, 2], [0.5, 0.001, 7]]


@pytest.mark.parametrize("text", ["0 0 0\n1,234.5 0 0", "0 0 0\n1 2", "0;0;0\n1;;2;3", "0,0,0\n1,,2,3", "x y z", ""])
def test_a_doubtful_table_of_points_is_refused(text, tmp_path):
    (tmp_path / "cloud.xyz").write_text(text)
    with pytest.raises(UserError, match=r"cloud\.xyz"):
        read_shape(tmp_path / "cloud.xyz")


def save_ply(folder, texture, last=2):
    properties = "".join(f"property float {name}\n" for name in "xyzst")
    (folder / "mesh.ply").write_text(
        f"ply\nformat ascii 1.0\ncomment TextureFile {texture}\nelement vertex 3\n{properties}"
        "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
        f"0 0 0 .1 .1\n1 0 0 .4 .1\n0 1 0 .1 .4\n3 0 1 {last}\n"
    )
    return folder / "mesh.ply"


def test_a_ply_finds_its_texture_and_a_stray_index_is_refused(tmp_path):
    Image.fromarray(SKIN).save(tmp_path / "skin.png")
    assert face_colours(read_mesh(save_ply(tmp_path, "Skin.PNG"))) == [[0, 255, 0]]
    with pytest.raises(UserError, match=r"Cannot read the mesh .*mesh\.ply"):
        read_shape(save_ply(tmp_path, "skin.png", last=7))


def test_nothing_is_fetched_from_outside_the_meshs_folder(tmp_path):
    Image.fromarray(SKIN).save(private := tmp_path / "private.png")
    folder = tmp_path / "mesh"
    with socket.create_server(("127.0.0.1", 0)) as server:
        for name in ("../private.png", str(private), f"http://127.0.0.1:{server.getsockname()[1]}/private.png"):
            for file in (
                save_obj(folder, mtl=MTL.replace("maps/my skin.png", name)),
                save_gltf(folder, lambda header, name=name: header["images"][0].update(uri=name)),
                save_ply(folder, name),
            ):
                with pytest.raises(UserError, match=r"private\.png for its texture"):
                    read_mesh(file)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_mesh_that_is_open_and_split_at_every_seam_has_the_solids_iou(tmp_path, viewaudit):
    solid = trimesh.creation.box((1, 0.6, 0.4))
    solid.export(tmp_path / "solid.ply")
    loose = solid.triangles[:-1].reshape(-1, 3)
    trimesh.Trimesh(loose, np.arange(len(loose)).reshape(-1, 3), process=False).export(tmp_path / "loose.obj")
    rows = json.loads(viewaudit("score-mesh", tmp_path / "loose.obj", tmp_path / "solid.ply", "--json")[1])
    assert next(row["value"] for row in rows if row["metric"] == "iou") > 0.99


def test_text_files_and_textures_are_counted_against_the_limits(tmp_path, monkeypatch):
    trimesh.creation.box().export(tmp_path / "box.stl", "stl_ascii")
    np.savetxt(tmp_path / "cloud.xyz", np.eye(3))
    for limit, read, file, message in [
        ("MAX_FACES", read_shape, save_obj(tmp_path), "2 faces"),
        ("MAX_FACES", read_shape, tmp_path / "box.stl", "12 faces"),
        ("MAX_POINTS", read_shape, tmp_path / "cloud.xyz", "3 points"),
        ("MAX_TEXELS", read_mesh, tmp_path / "mesh.obj", "4 texture pixels"),
    ]:
        read(file)
        with monkeypatch.context() as patch, pytest.raises(UserError, match=f"has {message}, and the limit is 1"):
            patch.setattr(shape_limits, limit, 1)
            read(file)


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def array_header(shape):
    text = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).encode().ljust(118)
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text


READ_EACH = """
for name in sys.argv[1:]:
    try:
        read_shape(Path(name))
    except UserError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap and sparse files")
def test_shapes_past_the_limits_are_refused_under_a_memory_cap(tmp_path):
    def instanced(header):
        header["accessors"][0]["count"] = 300_000
        header["nodes"] *= 1000

    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("coords.npy", array_header((10**9, 3)))
    files = {
        tmp_path / "bomb.npz": "1,000,000,000 points",
        save_gltf(tmp_path, instanced): "100,000,000 faces",
        sparse(tmp_path / "wide.npy", array_header((9, 10**8)), 128): "3,600,000,000 bytes",
        sparse(tmp_path / "a.obj", b"", 3 * 10**9): "3,000,000,000 bytes",
        sparse(tmp_path / "a.stl", struct.pack("<80xI", 2 * 10**7), 84 + 10**9): "20,000,000 faces",
        sparse(tmp_path / "a.ply", b"ply\nelement vertex 90000000\nend_header\n", 10**9): "90,000,000 points",
    }
    imports = "import trimesh; from viewaudit.data.point_clouds import UserError, read_shape"
    assert [line.partition(", and the limit")[0] for line in printed_under_cap(imports, READ_EACH, *files)] == [
        f"{file} has {amount}" for file, amount in files.items()
    ]
    with pytest.raises(UserError, match="1,024 cells on a side"):
        VoxelField.load(sparse(tmp_path / "field.npy", array_header((4, 1024, 1024, 1024)), 128 + 2**34))
