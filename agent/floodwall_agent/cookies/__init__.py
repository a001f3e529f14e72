"""`action: syn_cookie`: choosing an engine for each rule, and all that the engines keep in the kernel."""
