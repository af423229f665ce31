"""The HTML page of `swiftjax show`, and the derivations that it steps through."""
