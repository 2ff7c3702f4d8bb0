"""Images across the nodes. They live in the nodes' stores, and go from node to node."""

from __future__ import annotations

import contextlib
import os
import tarfile
import tempfile
from collections.abc import Sequence
from typing import IO

import statesandbox as ss

from ._link import Link, NodeLost, batches
from ._portable import Part, PortableImage, write_whole
from ._roster import Roster, on_each
from ._split import split_evenly


def _name_of(image: ss.Image | str) -> str:
    return image.name if isinstance(image, ss.Image) else image


def _open_as_archive(path: str | os.PathLike[str]) -> IO[bytes]:
    if not os.path.isdir(path):
        return open(path, "rb")
    # Packed, any other folder would pass for the tar of a root.
    if not any(os.path.exists(os.path.join(path, x)) for x in ("oci-layout", "manifest.json")):
        raise ss.InvalidArgument(
            f"{os.fspath(path)!r} is not an OCI layout; to import a root, make a tar of it"
        )
    packed = tempfile.TemporaryFile(dir=os.environ.get("TMPDIR") or "/var/tmp")  # noqa: SIM115
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(os.path.realpath(path), ".")
    packed.seek(0)
    return packed


class ClusterImages:
    """`cluster.images`. Paths are on the caller's machine."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    def import_(self, path: str | os.PathLike[str], name: str) -> ss.Image:
        """Reads what `Runtime.images.import_` does. Returns once every node has the image."""
        with _open_as_archive(path) as archive:
            parts = [Part.put(data) for data in split_evenly(archive)]
        return self._spread(
            *self._roster.on_next(lambda link: (link, link.call("adopt_image", parts, name)))
        )

    def get(self, name: ss.Image | str) -> ss.Image:
        """An image that some node has. It never pulls."""
        return self._first_holder(name)[1]

    def export(self, name: ss.Image | str, path: str | os.PathLike[str]) -> None:
        """Writes it to a file here, as an OCI archive."""
        link, image = self._first_holder(name)
        with link.offer("images", image.id) as offer:
            answers = (link.finish(offer.request(batch)) for batch in batches(offer.keys))
            write_whole(path, (data for answer in answers for data in answer))

    def delete(self, name: ss.Image | str) -> None:
        """Removes the name from every node. Checkpoints and sandboxes keep the image."""
        self._roster.check_open()
        if not any(had for _, had in on_each(self._roster.links, "delete_image", _name_of(name))):
            raise ss.NotFound(f"no node has the image {_name_of(name)!r}")

    def _holders(self, name: str) -> list[tuple[Link, ss.Image]]:
        self._roster.check_open()
        return [found for found in on_each(self._roster.links, "find_image", name) if found[1]]

    def _first_holder(self, name: ss.Image | str) -> tuple[Link, ss.Image]:
        holders = self._holders(_name_of(name))
        if not holders:
            raise ss.NotFound(f"no node has the image {_name_of(name)!r}: import it first")
        return holders[0]

    @staticmethod
    def _copy(source: Link, image: ss.Image, targets: Sequence[Link]) -> None:
        """Raises NodeLost for the source alone."""
        with source.offer("images", image.id) as offer:
            on_each(targets, "copy_image", image, offer)
            source.finish(offer.request([]))  # a target may have given up because it was lost

    def _spread(self, source: Link, image: ss.Image) -> ss.Image:
        """Gives the other nodes an image that `source` has just named."""
        found = on_each(self._roster.links, "find_image", image.name)
        if lacking := [link for link, theirs in found if not theirs or theirs.id != image.id]:
            self._copy(source, image, lacking)
        return image

    def _bring(self, target: Link, image: object) -> None:
        """Copies a claim's image to its node, if only others have it. The claim pulls the rest."""
        name = image.name if isinstance(image, ss.Image) else image
        # An import cannot be named by a digest, but such a name always comes from a registry.
        if not isinstance(name, str) or "sha256:" in name or target.call("find_image", name):
            return
        for source, theirs in self._holders(name):
            with contextlib.suppress(NodeLost):
                return self._copy(source, theirs, [target])
        # It is from a runtime of the caller's, and a registry may know another by its name.
        if isinstance(image, ss.Image):
            raise ss.NotFound(
                f"no node has the image {name!r}: export it, and pass the file to "
                "cluster.images.import_(); or give its name as text, to have it pulled"
            )

    def _fetch(self, id: str) -> PortableImage | None:
        for source, _ in self._holders(id):
            with contextlib.suppress(NodeLost):
                return source.fetch_image(id)
        return None
