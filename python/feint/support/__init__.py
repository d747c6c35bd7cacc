"""What every other package uses: errors, files, limits, progress and argument checks."""
