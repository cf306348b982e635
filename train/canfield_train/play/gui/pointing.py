"""What a person means by pointing into the window."""

from canfield_env.rendering.places import (
    COLUMNS,
    HEIGHT,
    STOCK,
    Place,
    Spot,
    home_of,
    run_from,
    spot_at,
    top_of,
)

Point = tuple[int, int]

_SLACK = 20


def place_at(spots: list[Spot], point: Point) -> Place | None:
    """The pile under a point. The felt around and below a column belongs to it."""
    if spot := spot_at(spots, point):
        return spot.place
    for column in COLUMNS:
        lane = column.rect.inflate(2 * _SLACK, 2 * _SLACK)
        if lane.union(lane.move(0, HEIGHT)).collidepoint(point):
            return column
    return None


def card_at(spots: list[Spot], point: Point) -> str | None:
    """The card picked up at a point: any card of a column, and the top one of another pile."""
    spot = spot_at(spots, point)
    if spot is None or spot.place == STOCK:
        return None
    return spot.card if spot.place in COLUMNS else top_of(spots, spot.place).card


def move_to(spots: list[Spot], card: str, place: Place | None) -> str | None:
    """The move that would put a card on a pile, legal or not; None if no move has that aim."""
    if place is None or place == run_from(spots, card)[0].place:
        return None
    if place in COLUMNS:
        return f"{card}-{top_of(spots, place).card or 'space'}"
    return f"{card}-home" if place.kind == "foundations" else None


def ends_of(spots: list[Spot], move: str) -> list[Spot]:
    """Where a move that is yet to be made would take its cards from, and where to."""
    if move == "draw":
        return [top_of(spots, STOCK)]
    card, _, target = move.partition("-")
    if target == "home":
        end = home_of(spots, card)
    else:
        host = None if target == "space" else target
        end = next(spot for spot in spots if spot.place in COLUMNS and spot.card == host)
    return [*run_from(spots, card), end]
