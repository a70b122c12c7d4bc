def find_order(order: str) -> dict:
    """Look an order up."""
    return {"order": order, "usd": 35}


def pay_back(order: str) -> str:
    return f"refunded {order}"
