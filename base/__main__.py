import sys


def main() -> None:
    try:
        from stillyou.tools import cli  # takes long enough for a Ctrl-C

        cli.main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
