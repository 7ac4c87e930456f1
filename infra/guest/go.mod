module paddock/guest

go 1.26

// Go's listeners use Multipath TCP by default. The host speaks plain TCP, and the agent sets its socket options.
godebug multipathtcp=0
