halyard_script_test(tools_test tools_test.py)
halyard_script_test(package_test package_test.py)
