"""Example tools for a shop. The orders are fixed example data, and no money moves."""

ORDERS = {"A17": {"item": "kettle", "paid_usd": 35, "status": "arrived damaged"}}


def find_order(order_id: str) -> dict[str, object]:
    """Look up an order. The data is a fixed example."""
    if order_id not in ORDERS:
        raise LookupError(f"there is no order {order_id!r}")
    return ORDERS[order_id]


def refund(order_id: str) -> str:
    """Refund an order in full. This is an example: no money moves."""
    return f"Refunded {find_order(order_id)['paid_usd']} USD for {order_id} (example: no money moved)"
