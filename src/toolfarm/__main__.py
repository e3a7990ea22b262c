"""`python -m toolfarm`"""

from toolfarm.cli import main

if __name__ == "__main__":
    main()
