"""The part of a policy that shows its network one object at a time."""

import torch
from torch import Tensor, nn

from her.core.data import Array, Observation
from her.core.objects import Objects

NEVER, LAST = 1e30, 1e9  # beyond any distance, and any place in the order of turns
LEVELS = 4  # per radius. Goals on one level count as equally low


class ObjectViews:
    """Views, and whose turn it is. It has no memory, and always runs on the CPU.

    It is the turn of a misplaced object: of those with the lowest goal, the one that is nearest to
    it. So a stack is built from below, and an object that was knocked aside is put back first.
    Where objects are lifted, a turn lasts until the effector has let go and moved clear.
    """

    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self._goals = torch.tensor(objects.goals)
        self._columns = torch.tensor([objects.shared + own for own in objects.own]).long()
        self._radii, self._up = (torch.tensor(x).double() for x in (objects.radii, objects.up))
        self._identity = torch.eye(len(objects), dtype=torch.float64)

    def goals(self, g: Tensor) -> Tensor:
        """[..., goal] to [..., objects, an object's goal]"""
        return nn.functional.pad(g.double(), (0, 1))[..., self._goals]

    def observations(self, o: Tensor, ag: Tensor) -> Tensor:
        """[..., objects, a view's observation]"""
        entries, places = o[..., self._columns], self.goals(ag)
        effector = entries[..., list(self.objects.effector)].double()
        centre = effector if self.objects.effector else places
        offsets = places[..., None, :, :] - centre[..., None, :]  # in each view, of each object
        nearest = (self.in_radii(offsets) + NEVER * self._identity).argmin(dim=-1)
        neighbour = (offsets * self._identity[nearest][..., None]).sum(dim=-2)
        which = self._identity[:, : self.objects.view_widths["which"]]
        offset = effector - places[..., : effector.shape[-1]]
        parts = entries, offset, neighbour, which.expand(*neighbour.shape[:-1], -1)
        return torch.cat([part.to(o.dtype) for part in parts], dim=-1)

    def in_radii(self, offsets: Tensor) -> Tensor:
        """The lengths of offsets [..., an object's goal], where 1 is the edge of success."""
        return (offsets / self._radii).square().sum(dim=-1).sqrt()

    def turn(self, o: Tensor, g: Tensor, ag: Tensor) -> Tensor:
        """[N]: the object to work on. Once all are placed, it is the one that is farthest out."""
        objects, goals, places = self.objects, self.goals(g), self.goals(ag)
        distance = self.in_radii(goals - places)
        height = (goals / self._radii * self._up).sum(dim=-1)
        level = ((height - height.amin(dim=-1, keepdim=True)) * LEVELS).round()
        order = 1 + level + distance / (1 + distance)
        is_open = distance > objects.aim
        if objects.clearance:
            effector = o[:, None, objects.effector_entries]
            gaps = (places - effector).square().sum(dim=-1).sqrt()
            is_open |= gaps <= gaps.amin(dim=-1, keepdim=True).clamp(max=objects.clearance)
        return order.where(is_open, LAST - distance).argmin(dim=-1)

    def __call__(self, o: Tensor, g: Tensor, ag: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each row, the view of the object whose turn it is."""
        return self._view(self.turn(o, g, ag), o, g, ag)

    def _view(
        self, turn: Tensor, o: Tensor, g: Tensor, ag: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        chosen = self._identity[turn][..., None]
        views = self.observations(o, ag), self.goals(g), self.goals(ag)
        o, g, ag = ((view * chosen.to(view.dtype)).sum(dim=-2) for view in views)
        return o, g, ag

    def of(self, seen: Observation) -> Observation:
        """The same, for arrays."""
        return self.with_turn(seen)[0]

    def with_turn(self, seen: Observation) -> tuple[Observation, Array]:
        """Those views, and whose they are."""
        turn = self.turn(*(tensors := [*map(torch.tensor, seen)]))
        return Observation(*(x.numpy() for x in self._view(turn, *tensors))), turn.numpy()
